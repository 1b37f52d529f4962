// Follows the process tree, and holds a process of `llmtrace run` while it is being probed.
#pragma once

// The processes that are stopped for us, each with a stamp of its latest hold. Nothing is stopped unless the key 0 is present.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, u32);
	__type(value, u32);
} held SEC(".maps");

// The processes whose mappings are reported by probes of their own, and not by the tracepoint.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, u32);
	__type(value, bool);
} with_mapping_probes SEC(".maps");

static __always_inline struct lifecycle *reserve_lifecycle(enum record_kind kind, u32 pid)
{
	struct lifecycle *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!record) {
		if (kind != RECORD_THREAD_EXIT)
			__sync_fetch_and_add(&lost_lifecycle, 1);
		return 0;
	}
	__builtin_memset(record, 0, sizeof(*record));
	fill_header(&record->header, kind, pid);
	return record;
}

// The record is reserved first, so that a process is never stopped without user space knowing.
static __noinline void hold(u32 pid)
{
	u32 enabled = 0;
	if (!bpf_map_lookup_elem(&held, &enabled))
		return;
	struct lifecycle *record = reserve_lifecycle(RECORD_HELD, pid);
	if (!record)
		return;
	u32 stamp = record->header.time;
	if (bpf_map_update_elem(&held, &pid, &stamp, BPF_ANY) || bpf_send_signal(SIGSTOP))
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void forget_program(u32 pid)
{
	bpf_map_delete_elem(&with_mapping_probes, &pid);
	bpf_map_delete_elem(&pythons, &pid);
	bpf_map_delete_elem(&torch_pools, &pid);
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
	u32 parent_pid = current_pid();
	struct process *origin = bpf_map_lookup_elem(&processes, &parent_pid);
	if (!origin || BPF_CORE_READ(child, tgid) == BPF_CORE_READ(parent, tgid))
		return 0;

	u32 pid = task_number(child);
	bool shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
	struct process process = {};
	process.image = bpf_ktime_get_ns();
	process.files_low = origin->files_low;
	process.files_high = origin->files_high;
	process.maps_probed_library = origin->maps_probed_library;
	process.newborn = !shares_memory;
	if (bpf_map_update_elem(&processes, &pid, &process, BPF_ANY)) {
		__sync_fetch_and_add(&lost_lifecycle, 1);
		return 0;
	}
	inherit_python(parent_pid, pid);
	struct lifecycle *record = reserve_lifecycle(RECORD_FORK, pid);
	if (!record)
		return 0;
	record->parent = parent_pid;
	record->shares_memory = shares_memory;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
	u32 pid = current_pid();
	struct process *process = watched(pid);
	if (!process)
		return 0;
	u32 old_thread = context->args[1];
	bpf_map_delete_elem(&threads, &old_thread);
	forget_program(pid);
	u64 lost = process->lost;
	__builtin_memset(process, 0, sizeof(*process));
	process->image = bpf_ktime_get_ns();
	process->lost = lost;

	struct lifecycle *record = reserve_lifecycle(RECORD_EXEC, pid);
	if (!record)
		return 0;
	record->new_leader = old_thread != (u32)bpf_get_current_pid_tgid();
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}

// A main thread that goes down with its process, or for another thread's exec, is signalled.
static __always_inline bool leaves_others_running(struct task_struct *task, struct signal_struct *signal)
{
	return BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid) && BPF_CORE_READ(signal, live.counter) &&
	       !(BPF_CORE_READ(task, flags) & PF_SIGNALED) && !(BPF_CORE_READ(signal, flags) & SIGNAL_GROUP_EXIT);
}

SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context)
{
	u32 pid = current_pid();
	struct process *process = watched(pid);
	u32 key = bpf_get_current_pid_tgid();
	if (!process) {
		// It may have been watched once, and its number will be used again.
		bpf_map_delete_elem(&threads, &key);
		return 0;
	}
	struct thread *thread = bpf_map_lookup_elem(&threads, &key);
	if (thread) {
		close_calls_below(process, thread, ~0ULL);
		bpf_map_delete_elem(&threads, &key);
		struct lifecycle *record = reserve_lifecycle(RECORD_THREAD_EXIT, pid);
		if (record)
			bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	}

	struct task_struct *task = current_task();
	struct signal_struct *signal = BPF_CORE_READ(task, signal);
	if (leaves_others_running(task, signal)) {
		struct lifecycle *record = reserve_lifecycle(RECORD_LEADER_EXIT, pid);
		if (record)
			bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	}
	u64 lost = process->lost;
	// Several threads can each see that none is left. Only one of them deletes the entry.
	if (BPF_CORE_READ(signal, live.counter) || bpf_map_delete_elem(&processes, &pid))
		return 0;
	forget_program(pid);
	struct lifecycle *record = reserve_lifecycle(RECORD_EXIT, pid);
	if (!record)
		return 0;
	bool as_group = BPF_CORE_READ(signal, flags) & SIGNAL_GROUP_EXIT;
	record->status = as_group ? BPF_CORE_READ(signal, group_exit_code) : BPF_CORE_READ(task, exit_code);
	record->oom_killed = BPF_CORE_READ(signal, oom_mm) != 0;
	record->lost = lost;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}
