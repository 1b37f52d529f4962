// The probe on a runtime's step functions. It is only ever an entry probe, put on a function's first
// instruction or on one that returns, so it is safe in Go code and under C++ exceptions.
// It reads counts, positions and shapes, and never a token.
#pragma once

#define MAX_RUNS 256
#define TOKENS_A_BLOCK 128
#define MAX_BLOCKS 256
#define TENSOR_BYTES 256
#define GO_BATCH_WORDS 16

#if defined(__TARGET_ARCH_x86)
#define GO_ARGS(r) (r)->ax, (r)->bx, (r)->cx, (r)->di, (r)->si
#define GOROUTINE(r) ((r)->r14)
// A large structure that is the second argument, by value.
#define SECOND_BY_VALUE(r) ((r)->sp + 8)
// Where a function returns an object, the first register says where to put it.
#define RESULT_ARGUMENTS 1
#else
#define GO_ARGS(r) CALL_ARGS(r)
#define GOROUTINE(r) ((r)->regs[28])
#define SECOND_BY_VALUE(r) ((r)->regs[1])
#define RESULT_ARGUMENTS 0
#endif

// What is read besides the registers.
enum step_reading {
	READ_NOTHING = 0,
	// The second argument is a llama_batch, or in Go points to one.
	READ_LLAMA_BATCH,
	// The first argument on the stack holds a slice of positions and then one of sequences.
	READ_GO_BATCH,
	// The function returns a PyTorch tensor, and its first two arguments may refer to others.
	READ_TENSORS,
};

struct step_cookie {
	u8 site;
	u8 reading;
	bool in_go;
	u8 unused[5];
};

struct step_mark {
	struct header header;
	u64 args[CALL_ARGUMENTS];
	u64 result;
	// The goroutine, or else the thread.
	u64 routine;
	u32 site;
	// How many of step_batch's runs are filled. It is 0 for a batch that made no sense.
	u32 runs;
};

// Tokens in a row of one sequence. position is -1 where the runtime is left to choose it.
struct step_run {
	s32 sequence, position;
	u32 tokens, outputs;
};

struct step_batch {
	struct step_mark mark;
	struct step_run runs[MAX_RUNS];
};

struct step_tensors {
	struct step_mark mark;
	u8 objects[2][TENSOR_BYTES];
};

// A batch's arrays, any of which may be absent.
struct token_arrays {
	u64 count, positions, sequences, outputs;
	// Set when sequences holds a pointer for each token, and not a number.
	u64 indirect;
};

// Returns 1 at the end of the batch, and -1 if it makes no sense.
__noinline int add_token(struct step_batch *batch, struct token_arrays *arrays, u64 i)
{
	if (!batch || !arrays || i >= arrays->count)
		return 1;
	s32 sequence = 0, position = -1;
	u8 output = i + 1 == arrays->count;
	u64 at = arrays->sequences + 8 * i;
	if (arrays->sequences && ((arrays->indirect && read_word(&at, at)) || bpf_probe_read_user(&sequence, sizeof(sequence), (void *)at)))
		return -1;
	if (arrays->outputs && bpf_probe_read_user(&output, sizeof(output), (void *)(arrays->outputs + i)))
		return -1;

	u64 last = (u64)batch->mark.runs - 1;
	asm volatile("" : "+r"(last));
	if (last < MAX_RUNS && batch->runs[last].sequence == sequence) {
		batch->runs[last].tokens++;
		batch->runs[last].outputs += output != 0;
		return 0;
	}
	if (arrays->positions && (bpf_probe_read_user(&position, sizeof(position), (void *)(arrays->positions + 4 * i)) || position < 0))
		return -1;
	u64 next = batch->mark.runs;
	asm volatile("" : "+r"(next));
	if (next >= MAX_RUNS || sequence < 0)
		return -1;
	batch->runs[next] = (struct step_run){sequence, position, 1, output != 0};
	batch->mark.runs++;
	return 0;
}

// Two short loops in functions of their own are verified far sooner than one long one.
__noinline int add_block(struct step_batch *batch, struct token_arrays *arrays, u64 first)
{
	for (u32 i = 0; i < TOKENS_A_BLOCK; i++) {
		int end = add_token(batch, arrays, first + i);
		if (end)
			return end;
	}
	return 0;
}

__noinline int add_blocks(struct step_batch *batch, struct token_arrays *arrays)
{
	for (u32 i = 0; i <= MAX_BLOCKS; i++) {
		int end = add_block(batch, arrays, i * TOKENS_A_BLOCK);
		if (end)
			return end;
	}
	return -1;
}

// llama_batch is public, and has begun with these fields since 2023.
static __always_inline void find_llama_arrays(struct token_arrays *arrays, u64 address)
{
	struct {
		s32 count;
		u64 tokens, embeddings, positions, sequence_counts, sequences, outputs;
	} batch;
	if (!bpf_probe_read_user(&batch, sizeof(batch), (void *)address) && batch.count > 0 && (batch.tokens || batch.embeddings))
		*arrays = (struct token_arrays){batch.count, batch.positions, batch.sequences, batch.outputs, true};
}

// The fields around the two slices have moved between versions, so they are known by their equal lengths.
static __always_inline void find_go_arrays(struct token_arrays *arrays, u64 address)
{
	const u64 most = TOKENS_A_BLOCK * MAX_BLOCKS;
	u64 words[GO_BATCH_WORDS];
	if (bpf_probe_read_user(words, sizeof(words), (void *)address))
		return;
	for (u32 i = 0; i + 6 <= GO_BATCH_WORDS; i++) {
		u64 *w = words + i;
		if (w[1] == w[4] && w[1] && w[1] <= most && w[0] > most && w[3] > most && w[2] >= w[1] && w[5] >= w[1]) {
			*arrays = (struct token_arrays){.count = w[1], .positions = w[0], .sequences = w[3]};
			return;
		}
	}
}

static __always_inline bool send_batch(struct step_mark *mark, struct token_arrays *arrays)
{
	struct step_batch *batch = bpf_ringbuf_reserve(&records, sizeof(*batch), 0);
	if (!batch)
		return false;
	batch->mark = *mark;
	if (add_blocks(batch, arrays) < 0)
		batch->mark.runs = 0;
	bpf_ringbuf_submit(batch, wake_if_filling());
	return true;
}

static __always_inline bool send_tensors(struct step_mark *mark)
{
	struct step_tensors *tensors = bpf_ringbuf_reserve(&records, sizeof(*tensors), 0);
	if (!tensors)
		return false;
	tensors->mark = *mark;
	for (u32 i = 0; i < 2; i++)
		bpf_probe_read_user(tensors->objects[i], TENSOR_BYTES, (void *)word_at(mark->args[RESULT_ARGUMENTS + i]));
	bpf_ringbuf_submit(tensors, wake_if_filling());
	return true;
}

SEC("uprobe")
int on_step(struct pt_regs *regs)
{
	u32 pid = current_pid();
	struct process *process = watched(pid);
	if (!process)
		return 0;
	union {
		u64 word;
		struct step_cookie fields;
	} cookie = {bpf_get_attach_cookie(regs)};

	struct step_mark mark = {.args = {CALL_ARGS(regs)}, .result = REG_RESULT(regs), .site = cookie.fields.site};
	u64 go_args[CALL_ARGUMENTS] = {GO_ARGS(regs)}, goroutine = GOROUTINE(regs), by_value = SECOND_BY_VALUE(regs);
	fill_header(&mark.header, RECORD_STEP, pid);
	mark.routine = mark.header.tid;
	if (cookie.fields.in_go) {
		__builtin_memcpy(mark.args, go_args, sizeof(go_args));
		mark.routine = goroutine;
		by_value = go_args[1];
	}

	struct token_arrays arrays = {};
	bool sent;
	if (cookie.fields.reading == READ_NOTHING) {
		sent = !bpf_ringbuf_output(&records, &mark, sizeof(mark), BPF_RB_NO_WAKEUP);
	} else if (cookie.fields.reading == READ_TENSORS) {
		sent = send_tensors(&mark);
	} else {
		if (cookie.fields.reading == READ_LLAMA_BATCH)
			find_llama_arrays(&arrays, by_value);
		else
			find_go_arrays(&arrays, REG_SP(regs) + 8);
		sent = send_batch(&mark, &arrays);
	}
	if (!sent)
		__sync_fetch_and_add(&process->lost, 1);
	return 0;
}

const struct step_batch *exported_step_batch __attribute__((unused));
const struct step_tensors *exported_step_tensors __attribute__((unused));
const struct step_cookie *exported_step_cookie __attribute__((unused));
const enum step_reading *exported_step_reading __attribute__((unused));
