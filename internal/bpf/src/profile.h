// Sums hot calls without sending them: launches, copies and waits. The sums only grow, and user
// space takes their differences, so neither side waits for the other.
#pragma once

// The kinds of work that are being summed in each process.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, struct gate_key);
	__type(value, bool);
} gates SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__type(key, struct tally_key);
	__type(value, struct tally);
} tallies SEC(".maps");

// What a profiled call's saved arguments are replaced by.
enum { SUBJECT, BYTES, INNER_SUBJECT };

static __always_inline u32 work_of(struct cookie cookie)
{
	return cookie.family & (WORK_KINDS - 1);
}

// Takes a cudaMemcpyKind, or HIP's, which has a second value for a copy within devices.
static __always_inline u64 direction_of(u32 kind)
{
	enum { DEVICE_TO_DEVICE = 3, HIP_WITHOUT_COMPUTE_UNITS = 1024 };
	if (kind == HIP_WITHOUT_COMPUTE_UNITS)
		return DEVICE_TO_DEVICE;
	return kind < DIRECTION_BY_ADDRESS ? kind : DIRECTION_BY_ADDRESS;
}

// CUDA_MEMCPY2D gives a kind of memory for each side.
static __always_inline void read_plane(u64 *args)
{
	enum { FROM = 2, TO = 9, WIDTH = 14, HEIGHT = 15, HOST = 1, UNIFIED = 4 };
	u64 plane = args[0];
	u32 from = word_at(plane + 8 * FROM), to = word_at(plane + 8 * TO);
	args[SUBJECT] = from == UNIFIED || to == UNIFIED ? DIRECTION_BY_ADDRESS : (from != HOST) * 2 + (to != HOST);
	args[BYTES] = word_at(plane + 8 * WIDTH) * word_at(plane + 8 * HEIGHT);
}

static __always_inline void read_work(u64 *args, struct cookie cookie, u64 sixth, u64 seventh, u64 sp)
{
	u64 subject = cookie.extra_offset, bytes = 0;
	switch (cookie.extra_argument) {
	case SHAPE_KERNEL_FIRST:
		subject = args[0];
		break;
	case SHAPE_KERNEL_SECOND:
		subject = args[1];
		break;
	case SHAPE_COPY_WITH_DIRECTION:
		subject = direction_of(args[3]);
		// fallthrough
	case SHAPE_COPY:
		bytes = args[2];
		break;
	case SHAPE_PEER_COPY:
		bytes = args[4];
		break;
	case SHAPE_ROWS:
		subject = direction_of(RETURN_ADDRESS_BYTES ? word_at(sp + RETURN_ADDRESS_BYTES) : seventh);
		bytes = args[4] * sixth;
		break;
	case SHAPE_PLANE:
		read_plane(args);
		return;
	}
	args[SUBJECT] = subject;
	args[BYTES] = bytes;
}

// Of nested calls the outermost is summed, since its time includes the others'.
static __always_inline void begin_work(struct process *process, struct thread *thread, struct open_call *open, struct pt_regs *regs)
{
	struct gate_key gate = {thread->call.header.pid, work_of(open->cookie)};
	u64 sixth = SIXTH_ARG(regs), seventh = SEVENTH_ARG(regs), sp = REG_SP(regs);
	__sync_fetch_and_add(&process->probed_calls[gate.work], 1);
	read_work(open->args, open->cookie, sixth, seventh, sp);
	open->args[INNER_SUBJECT] = 0;
	if (open->silent) {
		struct open_call *outer = &thread->open[(thread->depth - 2) & (MAX_NESTING - 1)];
		if (outer->began)
			outer->args[INNER_SUBJECT] = open->args[SUBJECT];
	} else if (bpf_map_lookup_elem(&gates, &gate)) {
		__sync_fetch_and_add(&process->unfinished[work_of(open->cookie)], 1);
		open->began = bpf_ktime_get_ns();
	}
}

// Returns whether user space needs the call itself: for its failure, or to name a new kernel.
static __always_inline bool end_work(struct thread *thread, struct open_call *open, s32 code)
{
	if (!open->began)
		return code && !open->silent;
	u64 time = bpf_ktime_get_ns() - open->began;
	struct tally_key key = {open->args[SUBJECT], thread->call.header.pid, open->cookie.row};
	struct tally *tally = bpf_map_lookup_elem(&tallies, &key);
	bool first = !tally;
	if (first) {
		bpf_map_update_elem(&tallies, &key, &(struct tally){}, BPF_NOEXIST);
		tally = bpf_map_lookup_elem(&tallies, &key);
	}
	if (!tally) {
		// User space has made this one beforehand.
		key = (struct tally_key){work_of(open->cookie), key.pid, ROW_OVERFLOW};
		tally = bpf_map_lookup_elem(&tallies, &key);
		first = false;
	}
	if (tally) {
		__sync_fetch_and_add(&tally->calls, 1);
		__sync_fetch_and_add(&tally->nanoseconds, time);
		if (code)
			__sync_fetch_and_add(&tally->failures, 1);
		else
			__sync_fetch_and_add(&tally->bytes, open->args[BYTES]);
	}
	u8 shape = open->cookie.extra_argument;
	return code || (first && (shape == SHAPE_KERNEL_FIRST || shape == SHAPE_KERNEL_SECOND));
}

// A program may look up all its kernels at once, so their names must not crowd out other records.
static __always_inline void copy_name(struct header *origin, u64 address)
{
	const u64 room = 1024, size = __builtin_offsetof(struct memory, data) + room;
	struct memory *memory = ring_backlog() < RING_BYTES / 4 ? bpf_ringbuf_reserve(&records, size, 0) : 0;
	if (!memory)
		return;
	memory->header = *origin;
	memory->header.kind = RECORD_MEMORY;
	memory->address = address;
	long length = bpf_probe_read_user_str(memory->data, room, (void *)address);
	memory->length = length > 0 ? length : 0;
	bpf_ringbuf_submit(memory, BPF_RB_NO_WAKEUP);
}
