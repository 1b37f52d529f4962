// The probes on library functions. They know no function by name: a cookie says what to do.
#pragma once

#define STRUCT_BYTES 160
// User space polls seldom once there has been no call for this long.
#define CALM_NANOSECONDS 1000000000

// Gives 0 unless a return probe is waiting on the frame that ends at `cfa`.
__noinline u64 displaced_return_address(u64 cfa)
{
	struct return_instance *pending = bpf_get_current_task_btf()->utask->return_instances;
	for (u32 i = 0; i < 4 * MAX_NESTING && pending; i++, pending = pending->next)
		if (pending->stack == cfa - RETURN_ADDRESS_BYTES)
			return pending->orig_ret_vaddr;
	return 0;
}

// Most calls have none inside them, so the outermost one's return address is not read on entry.
static __always_inline void recover_return_address(struct thread *thread)
{
	struct hijack *outermost = &thread->cursor.hijacks[0];
	if (thread->depth && !outermost->return_address)
		outermost->return_address = displaced_return_address(outermost->cfa);
}

// Under pressure stacks are shed, so that sizes are not. One that is recalled takes no room.
static __always_inline void take_stack(struct thread *thread, u32 behaviour)
{
	const u64 shedding = RING_BYTES / 4 * 3;
	struct call *call = &thread->call;
	if (recall_stack(thread))
		call->stack_end = STACK_RECALLED;
	else if (ring_backlog() < shedding)
		call->stack_end = unwind(thread, behaviour);
	if (any_python && bpf_map_lookup_elem(&pythons, &call->header.pid) && ring_backlog() < shedding)
		take_python_stack(call->header.pid);
}

static __always_inline bool output_call(struct thread *thread, u32 behaviour)
{
	struct call *call = &thread->call;
	if (thread->result_address && read_word(&call->result, thread->result_address))
		return false;
	u64 wake = BPF_RB_NO_WAKEUP;
	if (behaviour & BEHAVIOUR_URGENT || call->stack_end == STACK_COPIED)
		wake = BPF_RB_FORCE_WAKEUP;
	else if (thread->sent++ % 16 == 0)
		wake = wake_if_filling();
	u64 frames = call->frames + 2 * (u64)call->python_frames;
	asm volatile("" : "+r"(frames));
	return frames <= MAX_FRAMES + 2 * MAX_PYTHON_FRAMES && !bpf_ringbuf_output(&records, call, sizeof(*call) + frames * sizeof(u64), wake);
}

// Sends thread->call, with the stack at thread->cursor.
static __always_inline void send_call(struct process *process, struct thread *thread, u32 behaviour)
{
	struct call *call = &thread->call;
	u64 previous = call->header.time;
	// A failed release takes back its entry, and keeps that time.
	if (!(behaviour & BEHAVIOUR_RELEASES && call->code))
		call->header.time = bpf_ktime_get_ns();
	if (call->header.time - previous > CALM_NANOSECONDS)
		behaviour |= BEHAVIOUR_URGENT;
	call->image = process->image;
	call->depth = thread->depth;
	call->frames = call->python_frames = 0;
	call->stack_end = STACK_TRUNCATED;
	call->memo = MEMOS;
	if (behaviour & BEHAVIOUR_SECOND_IS_SIGNED && (s64)call->args[1] < 0)
		behaviour |= BEHAVIOUR_NAMES_NO_SITE;
	if (behaviour & BEHAVIOUR_MEASURES_POOLS)
		call->result = largest_free_block(call->header.pid, call->args[3]);
	if (behaviour & BEHAVIOUR_FIRST_IS_STRUCT)
		copy_memory(&call->header, call->args[0], STRUCT_BYTES);
	if (behaviour & BEHAVIOUR_THIRD_IS_NAME)
		copy_name(&call->header, call->args[2]);
	if (!(behaviour & BEHAVIOUR_SELECTS) && (call->code || !(behaviour & BEHAVIOUR_NAMES_NO_SITE)))
		take_stack(thread, behaviour);
	if (output_call(thread, behaviour))
		return;
	__sync_fetch_and_add(&process->lost, 1);
	if (call->memo != MEMOS && call->stack_end != STACK_RECALLED)
		chosen_memo(thread)->whole = false;
}

static __always_inline void start_call(struct thread *thread, u16 row, const u64 args[CALL_ARGUMENTS])
{
	struct call *call = &thread->call;
	__builtin_memcpy(call->args, args, sizeof(call->args));
	call->row = row;
	call->result = call->extra = thread->result_address = 0;
	call->code = 0;
}

static __always_inline bool inside_family(struct thread *thread, u8 family)
{
	for (u32 i = 0; i < MAX_NESTING; i++)
		if (i < thread->depth && family && thread->open[i].cookie.family == family)
			return true;
	return false;
}

// Forgets the innermost open call.
static __always_inline void close_call(struct process *process, struct thread *thread)
{
	u32 top = --thread->depth & (MAX_NESTING - 1);
	thread->cursor.hijacks[top].cfa = 0;
	struct open_call *open = &thread->open[top];
	if (open->began)
		__sync_fetch_and_add(&process->unfinished[work_of(open->cookie)], -1);
	if (open->cookie.behaviour & (BEHAVIOUR_SELECTS | BEHAVIOUR_PROFILED))
		return;
	process->last_call = reading_began;
	__sync_fetch_and_add(&process->open_calls, -1);
}

// Forgets calls that were left without returning, as by longjmp.
static __noinline void close_calls_below(struct process *process, struct thread *thread, u64 cfa)
{
	for (int i = MAX_NESTING - 1; i >= 0; i--)
		if (thread->depth == i + 1 && thread->cursor.hijacks[i].cfa < cfa)
			close_call(process, thread);
}

// Whether the innermost open call is still running as another begins. It may have been left by a
// longjmp or an exception, or have returned after its probe was taken off.
static __always_inline bool still_open(struct thread *thread, u32 top, u64 cfa, u64 return_address, u16 row)
{
	struct hijack *frame = &thread->cursor.hijacks[top];
	struct cookie cookie = thread->open[top].cookie;
	bool by_exits = cookie.behaviour & BEHAVIOUR_BY_EXITS;
	if (frame->cfa < cfa || (!by_exits && !displaced_return_address(frame->cfa)))
		return false;
	// Only x86 has a fixed place for the return address of an outer frame.
	if (frame->cfa != cfa && (!RETURN_ADDRESS_BYTES || read_word(&return_address, frame->cfa - RETURN_ADDRESS_BYTES)))
		return true;
	if (by_exits)
		return (return_address & CODE_ADDRESS_MASK) == frame->return_address && (frame->cfa != cfa || cookie.row != row);
	// A tail call inherits the trampoline.
	return return_address == bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}

static __noinline void close_abandoned_calls(struct process *process, struct thread *thread, u64 cfa, u64 return_address, u16 row)
{
	for (int i = MAX_NESTING - 1; i >= 0; i--)
		if (thread->depth == i + 1 && !still_open(thread, i, cfa, return_address, row))
			close_call(process, thread);
}

// Whether the innermost open call has jumped here, and will be closed by this function's exits.
static __always_inline bool shares_exits(struct thread *thread, u64 cfa)
{
	u64 top = *(volatile u32 *)&thread->depth - 1;
	return top < MAX_NESTING && thread->cursor.hijacks[top].cfa == cfa && thread->open[top].cookie.behaviour & BEHAVIOUR_BY_EXITS;
}

SEC("uprobe")
int on_entry(struct pt_regs *regs)
{
	struct thread *thread = known_thread();
	u32 pid = thread ? thread->call.header.pid : current_pid();
	struct process *process = watched(pid);
	if (!process || !(thread = thread ?: new_thread(process, pid)))
		return 0;

	union {
		u64 word;
		struct cookie fields;
	} cookie = {bpf_get_attach_cookie(regs)};
	u32 behaviour = cookie.fields.behaviour;
	u64 args[CALL_ARGUMENTS] = {CALL_ARGS(regs)};
	for (int i = 1; i < CALL_ARGUMENTS; i++)
		if (cookie.fields.required_argument == i && !args[i])
			return 0;
	u64 cfa = REG_SP(regs) + RETURN_ADDRESS_BYTES;
	u64 return_address = REG_LINK(regs);
	if (RETURN_ADDRESS_BYTES && (thread->depth || behaviour & BEHAVIOUR_BY_EXITS))
		read_word(&return_address, REG_SP(regs));
	if (thread->depth) {
		close_abandoned_calls(process, thread, cfa, return_address, cookie.fields.row);
		recover_return_address(thread);
		if (!(behaviour & BEHAVIOUR_ENTRY_ONLY) && shares_exits(thread, cfa))
			return 0;
	}

	// The outermost release is the one reported, since it comes first.
	bool silent = behaviour & (BEHAVIOUR_RELEASES | BEHAVIOUR_PROFILED) && inside_family(thread, cookie.fields.family);
	if (behaviour & (BEHAVIOUR_RELEASES | BEHAVIOUR_ENTRY_ONLY) && !silent) {
		start_call(thread, cookie.fields.row, args);
		start_cursor(&thread->cursor, regs);
		send_call(process, thread, behaviour | BEHAVIOUR_AT_ENTRY);
	}
	if (behaviour & BEHAVIOUR_ENTRY_ONLY)
		return 0;

	u64 depth = *(volatile u32 *)&thread->depth;
	if (depth >= MAX_NESTING) {
		if (!(behaviour & (BEHAVIOUR_RELEASES | BEHAVIOUR_PROFILED)))
			__sync_fetch_and_add(&process->lost, 1);
		return 0;
	}
	struct open_call *open = &thread->open[depth];
	__builtin_memcpy(open->args, args, sizeof(args));
	open->cookie = cookie.fields;
	open->began = open->inner_families = 0;
	open->silent = silent;
	thread->cursor.hijacks[depth] = (struct hijack){cfa, return_address & CODE_ADDRESS_MASK};
	thread->depth = depth + 1;
	if (behaviour & BEHAVIOUR_PROFILED)
		begin_work(process, thread, open, regs);
	else if (!(behaviour & BEHAVIOUR_SELECTS))
		__sync_fetch_and_add(&process->open_calls, 1);
	return 0;
}

// A failed call may have been given a bad pointer, so only a successful one needs the word.
static __always_inline bool read_extra(struct call *call, struct cookie cookie)
{
	return !cookie.extra_argument || cookie.behaviour & BEHAVIOUR_PROFILED ||
	       !read_word(&call->extra, call->args[cookie.extra_argument & 3] + cookie.extra_offset) || call->code;
}

// The caller's frames are the same on return as on entry, so the stack is taken here and nothing
// but the arguments has to wait for the result.
SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
	struct thread *thread = known_thread();
	struct process *process = thread ? watched(thread->call.header.pid) : 0;
	if (!process)
		return 0;

	u64 cfa = REG_SP(regs);
	if (thread->cursor.hijacks[(thread->depth - 1) & (MAX_NESTING - 1)].cfa != cfa) {
		// On a return instruction the cookie is what the stack pointer has yet to rise by.
		cfa += bpf_get_attach_cookie(regs);
		close_calls_below(process, thread, cfa);
	}
	u64 top = *(volatile u32 *)&thread->depth - 1;
	if (top >= MAX_NESTING || thread->cursor.hijacks[top].cfa != cfa)
		return 0;
	struct open_call *open = &thread->open[top];
	struct cookie cookie = open->cookie;
	s32 code = REG_RESULT(regs);

	// Of calls that take memory the innermost is the one reported, since it has the true size.
	u32 family = cookie.family ? 1 << (cookie.family & 31) : 0;
	bool report = cookie.behaviour & BEHAVIOUR_RELEASES ? code && !open->silent : !(open->inner_families & family);
	if (cookie.behaviour & BEHAVIOUR_PROFILED) {
		report = end_work(thread, open, code);
		family = 0;
	}
	if (report) {
		for (u32 i = 0; i < MAX_NESTING; i++)
			thread->open[i].inner_families |= family;
		start_call(thread, cookie.row, open->args);
		thread->call.code = code;
		start_cursor(&thread->cursor, regs);
		leave_frame(&thread->cursor, cfa, REG_PC(regs));
		if (!code && cookie.behaviour & BEHAVIOUR_FIRST_IS_RESULT)
			thread->result_address = open->args[0];
		if (read_extra(&thread->call, cookie))
			send_call(process, thread, cookie.behaviour);
		else
			__sync_fetch_and_add(&process->lost, 1);
	}
	close_call(process, thread);
	return 0;
}
