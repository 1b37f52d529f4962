// Maps, and the helpers that every probe uses.
#pragma once

#define RING_BYTES (16 << 20)

// The inode of llmtrace's PID namespace, or 0 for the initial one.
const volatile u32 pid_namespace;

// When user space last began to read the devices. It spares each return a look at the clock.
u64 reading_began;

// Counts lifecycle records that found no room.
u64 lost_lifecycle;

struct open_call {
	u64 args[CALL_ARGUMENTS];
	struct cookie cookie;
	// 0 unless the call is being timed.
	u64 began;
	// One bit for each family that was reported from inside this call.
	u32 inner_families;
	bool silent;
};

#define MEMO_SLOTS 160

// What a stack was unwound from.
struct memo {
	u64 key, digest;
	// The frame pointer at the start, which matters if uses_fp is set.
	u64 fp;
	// The words that were read, counted from the stack pointer at the start.
	u16 count, highest, slots[MEMO_SLOTS];
	// Set once user space is sure to have the stack.
	bool whole;
	bool uses_fp;
};

// Programs can be preempted, so scratch space is by thread and not by CPU.
struct thread {
	u32 depth;
	struct open_call open[MAX_NESTING];
	// Where the last copy of its stack began.
	u64 copied_pc, copied_sp;
	struct memo memos[MEMOS];
	u32 evictions, sent;
	// Where the call has put its result, until that has been read.
	u64 result_address;
	u64 window_start, window_words;
	// While a stack is unwound: its stack pointer at the start, and where the frame pointer was read.
	u64 memo_base, fp_address;
	struct cursor cursor;
	struct call call;
	u64 frames[MAX_FRAMES + 2 * MAX_PYTHON_FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, u32);
	__type(value, struct process);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, u32);
	__uint(value_size, sizeof(struct thread));
} threads SEC(".maps");

static const struct thread fresh_thread;

// A task's number in llmtrace's PID namespace, or 0.
static __noinline u32 task_number(struct task_struct *task)
{
	if (!pid_namespace)
		return BPF_CORE_READ(task, pid);

	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	u32 level = BPF_CORE_READ(pid, level);
	void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);
	for (u32 i = 0; i <= MAX_PID_NS_LEVEL && i <= level; i++) {
		struct upid *upid = numbers + i * bpf_core_type_size(struct upid);
		if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline u32 current_pid(void)
{
	if (!pid_namespace)
		return bpf_get_current_pid_tgid() >> 32;
	struct task_struct *task = current_task();
	return task_number(BPF_CORE_READ(task, group_leader));
}

static __always_inline struct process *watched(u32 pid)
{
	struct process *process = bpf_map_lookup_elem(&processes, &pid);
	return process && !process->only_children ? process : 0;
}

static __always_inline void fill_header(struct header *header, enum record_kind kind, u32 pid)
{
	header->time = bpf_ktime_get_ns();
	header->pid = pid;
	header->tid = pid_namespace ? task_number(current_task()) : (u32)bpf_get_current_pid_tgid();
	header->kind = kind;
}

// Returns 0 for a thread that has made no traced call.
static __always_inline struct thread *known_thread(void)
{
	u32 key = bpf_get_current_task_btf()->pid;
	return bpf_map_lookup_elem(&threads, &key);
}

// A thread's header is filled once, since its numbers are costly to find in a PID namespace.
static __always_inline struct thread *new_thread(struct process *process, u32 pid)
{
	u32 key = bpf_get_current_pid_tgid();
	bpf_map_update_elem(&threads, &key, &fresh_thread, BPF_NOEXIST);
	struct thread *thread = bpf_map_lookup_elem(&threads, &key);
	if (thread)
		fill_header(&thread->call.header, RECORD_CALL, pid);
	else
		__sync_fetch_and_add(&process->lost, 1);
	return thread;
}

static __always_inline u64 ring_backlog(void)
{
	return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
}

// A wake-up costs the target more than a record does, so user space mostly polls.
static __always_inline u64 wake_if_filling(void)
{
	return ring_backlog() > RING_BYTES / 16 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline long read_word(u64 *word, u64 address)
{
	return bpf_probe_read_user(word, sizeof(*word), (void *)address);
}
