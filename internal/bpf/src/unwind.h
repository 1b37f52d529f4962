// Unwinds a user stack with rules that user space has taken from .eh_frame. The first time a
// return address is met there is no rule for it, so the rest of the stack is copied instead.
#pragma once

#define COPIED_PAGES 32

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, struct rule_key);
	__type(value, struct rule);
} rules SEC(".maps");

static __noinline void copy_memory(struct header *origin, u64 address, u64 length)
{
	u64 word;
	if (length > PAGE_SIZE || read_word(&word, address))
		return;
	struct memory *memory = bpf_ringbuf_reserve(&records, sizeof(*memory), 0);
	if (!memory)
		return;
	memory->header = *origin;
	memory->header.kind = RECORD_MEMORY;
	memory->address = address;
	memory->length = length;
	if (bpf_probe_read_user(memory->data, length, (void *)address))
		memory->length = 0;
	bpf_ringbuf_submit(memory, BPF_RB_NO_WAKEUP);
}

// Until user space catches up, each call in a burst copies its stack anew. So that a burst leaves
// room for a stack that is seen only once, such as that of the weights, it is stopped earlier.
static __always_inline enum stack_end copy_stack(struct thread *thread)
{
	struct cursor *cursor = &thread->cursor;
	bool repeats = cursor->pc == thread->copied_pc && cursor->sp == thread->copied_sp;
	if (ring_backlog() > RING_BYTES / 8 * (repeats ? 3 : 5))
		return STACK_TRUNCATED;
	thread->copied_pc = cursor->pc;
	thread->copied_sp = cursor->sp;
	cursor->header = thread->call.header;
	cursor->header.kind = RECORD_CURSOR;
	if (bpf_ringbuf_output(&records, cursor, sizeof(*cursor), BPF_RB_NO_WAKEUP))
		return STACK_TRUNCATED;
	// A page that is absent may lie inside a large frame, so it does not end the copy.
	for (u64 page = 0; page < COPIED_PAGES; page++)
		copy_memory(&cursor->header, (cursor->sp & ~(PAGE_SIZE - 1)) + page * PAGE_SIZE, PAGE_SIZE);
	return STACK_COPIED;
}

// Moves the cursor to the caller of the frame that ends at `cfa`.
static __always_inline void leave_frame(struct cursor *cursor, u64 cfa, u64 return_address)
{
	cursor->sp = cfa;
	cursor->pc = return_address & CODE_ADDRESS_MASK;
	// After a tail call two calls share a frame, and the outer one knows the true address.
	for (int i = MAX_NESTING - 1; i >= 0; i--)
		if (cursor->hijacks[i].cfa == cfa && cursor->hijacks[i].return_address)
			cursor->pc = cursor->hijacks[i].return_address;
}

static __always_inline bool apply_rule(struct thread *thread, const struct rule *rule)
{
	struct cursor *cursor = &thread->cursor;
	if (rule->kind != RULE_FROM_SP)
		note_fp(thread);
	u64 cfa = (rule->kind == RULE_FROM_SP ? cursor->sp : cursor->fp) + rule->cfa_offset;
	u64 fp_base = cfa;
	if (rule->kind == RULE_STORED) {
		if (read_word(&cfa, fp_base))
			return false;
		note_word(thread, fp_base, cfa);
		fp_base = cursor->fp;
	}
	if (cfa < cursor->sp)
		return false;
	if (rule->return_offset) {
		if (read_word(&cursor->link, cfa + rule->return_offset))
			return false;
		note_word(thread, cfa + rule->return_offset, cursor->link);
	}
	if (rule->fp_offset || rule->kind == RULE_STORED) {
		thread->fp_address = fp_base + rule->fp_offset;
		if (read_word(&cursor->fp, thread->fp_address))
			return false;
	}
	leave_frame(cursor, cfa, cursor->link);
	cursor->link = 0;
	return true;
}

enum progress { GO_ON, REACHED_END, GAVE_UP, UNREADABLE, WITHOUT_RULE };

// Appends the frame at thread->cursor, and moves on to its caller.
__noinline enum progress take_frame(void)
{
	struct thread *thread = known_thread();
	if (!thread)
		return UNREADABLE;
	struct rule_key key = {thread->call.image, thread->cursor.pc};
	if (!key.pc)
		return REACHED_END;
	thread->frames[thread->call.frames++] = key.pc;

	struct rule *rule = bpf_map_lookup_elem(&rules, &key);
	if (!rule)
		return WITHOUT_RULE;
	if (rule->kind == RULE_OUTERMOST)
		return REACHED_END;
	if (rule->kind == RULE_GIVE_UP)
		return GAVE_UP;
	return apply_rule(thread, rule) ? GO_ON : UNREADABLE;
}

__noinline enum progress take_frames(void)
{
	for (u32 i = 0; i < MAX_FRAMES; i++) {
		enum progress progress = take_frame();
		if (progress != GO_ON)
			return progress;
	}
	return GAVE_UP;
}

// Fills thread->frames from thread->cursor, and the memo that recall_stack has emptied.
static __always_inline enum stack_end unwind(struct thread *thread, u32 behaviour)
{
	const struct rule at_entry = {.kind = RULE_FROM_SP, .cfa_offset = RETURN_ADDRESS_BYTES, .return_offset = -RETURN_ADDRESS_BYTES};
	if (behaviour & BEHAVIOUR_AT_ENTRY && !apply_rule(thread, &at_entry))
		return STACK_TRUNCATED;
	enum progress last = take_frames();
	if (last == WITHOUT_RULE)
		return copy_stack(thread);
	chosen_memo(thread)->whole = last != UNREADABLE;
	return last == REACHED_END ? STACK_COMPLETE : STACK_TRUNCATED;
}

static __always_inline void start_cursor(struct cursor *cursor, struct pt_regs *regs)
{
	cursor->pc = REG_PC(regs);
	cursor->sp = REG_SP(regs);
	cursor->fp = REG_FP(regs);
	cursor->link = REG_LINK(regs);
}
