// Recognises a stack that the thread has sent before. Unwinding takes two helper calls a frame. But
// if it starts from the same place and every word that it read last time is the same, so is its result.
#pragma once

// The stack is read into thread->frames, so many words at a time.
#define WINDOW_WORDS 256

static __always_inline u64 mix(u64 digest, u64 word)
{
	return ((digest << 23 | digest >> 41) ^ word) * 0x9e3779b97f4a7c15;
}

// Stands for all that unwinding depends on, but for the stack itself and the frame pointer.
static __always_inline u64 starting_point(struct thread *thread)
{
	struct cursor *cursor = &thread->cursor;
	u64 key = mix(mix(mix(thread->call.image, cursor->pc), cursor->sp), cursor->link);
	for (u32 i = 0; i < MAX_NESTING && i < thread->depth; i++)
		key = mix(mix(key, cursor->hijacks[i].cfa), cursor->hijacks[i].return_address);
	return key;
}

static __always_inline struct memo *chosen_memo(struct thread *thread)
{
	u64 index = *(volatile u16 *)&thread->call.memo;
	asm volatile("" : "+r"(index));
	return &thread->memos[index & (MEMOS - 1)];
}

// Reads the stack from the word `slot`, and as far as `highest` if that is near.
static __always_inline bool read_window(struct thread *thread, u64 slot, u64 highest)
{
	// Whole cache lines are copied faster.
	slot -= (thread->cursor.sp / 8 + slot) % 8;
	u64 address = thread->cursor.sp + 8 * slot, words = (highest - slot) / 8 * 8 + 8;
	// The next page may lie inside a large frame, and be absent.
	if (words > WINDOW_WORDS)
		words = (PAGE_SIZE - (address & (PAGE_SIZE - 1))) / 8;
	asm volatile("" : "+r"(words));
	if (words > WINDOW_WORDS)
		words = WINDOW_WORDS;
	thread->window_start = slot;
	thread->window_words = bpf_probe_read_user(thread->frames, 8 * words, (void *)address) ? 0 : words;
	return thread->window_words;
}

static __always_inline u64 window_word(struct thread *thread, u64 slot)
{
	u64 at = slot - thread->window_start;
	asm volatile("" : "+r"(at));
	return thread->frames[at & (WINDOW_WORDS - 1)];
}

static __always_inline bool in_window(struct thread *thread, u64 slot)
{
	return slot - thread->window_start < thread->window_words;
}

// A read costs much the same whatever its length, and a result is mostly a variable of a near caller.
static __always_inline void read_result_with_stack(struct thread *thread, struct memo *memo)
{
	u64 distance = thread->result_address - thread->cursor.sp, slot = distance / 8, first = memo->slots[0];
	if (distance % 8 || slot >= WINDOW_WORDS || slot > memo->highest)
		return;
	if (read_window(thread, slot < first ? slot : first, memo->highest) && in_window(thread, slot)) {
		thread->call.result = window_word(thread, slot);
		thread->result_address = 0;
	}
}

__noinline int still_holds(struct thread *thread, struct memo *memo)
{
	if (!thread || !memo || !memo->whole || (memo->uses_fp && memo->fp != thread->cursor.fp))
		return false;
	read_result_with_stack(thread, memo);
	u64 digest = 0;
	for (u32 i = 0; i < MEMO_SLOTS && i < memo->count; i++) {
		u64 slot = memo->slots[i];
		if (!in_window(thread, slot) && !read_window(thread, slot, memo->highest))
			return false;
		digest = mix(digest, window_word(thread, slot));
	}
	return digest == memo->digest;
}

// Sets thread->call.memo, either to the memo that has this stack or to an empty one for it.
static __always_inline bool recall_stack(struct thread *thread)
{
	u64 key = starting_point(thread);
	thread->window_words = 0;
	for (u32 i = 0; i < MEMOS; i++) {
		if (thread->memos[i].key == key && still_holds(thread, &thread->memos[i])) {
			thread->call.memo = i;
			return true;
		}
	}
	// One that was never completed is the first to go, so that a burst of copies evicts one at most.
	if (thread->memos[thread->evictions % MEMOS].whole)
		thread->evictions++;
	thread->call.memo = thread->evictions % MEMOS;
	struct memo *memo = chosen_memo(thread);
	memo->key = key;
	memo->digest = memo->count = memo->highest = 0;
	memo->whole = memo->uses_fp = false;
	memo->fp = thread->cursor.fp;
	thread->memo_base = thread->cursor.sp;
	thread->fp_address = 0;
	return false;
}

// Notes a word on which unwinding depends. One that does not fit leaves the memo unusable.
static __always_inline void note_word(struct thread *thread, u64 address, u64 word)
{
	struct memo *memo = chosen_memo(thread);
	u64 distance = address - thread->memo_base, count = *(volatile u16 *)&memo->count;
	if (count >= MEMO_SLOTS || distance % 8 || distance / 8 > 0xffff) {
		memo->key = 0;
		return;
	}
	memo->slots[count] = distance / 8;
	memo->count++;
	memo->digest = mix(memo->digest, word);
	if (distance / 8 > memo->highest)
		memo->highest = distance / 8;
}

// The frame pointer is an ordinary variable in most code, so it counts only where it is used.
static __always_inline void note_fp(struct thread *thread)
{
	if (thread->fp_address)
		note_word(thread, thread->fp_address, thread->cursor.fp);
	else
		chosen_memo(thread)->uses_fp = true;
}
