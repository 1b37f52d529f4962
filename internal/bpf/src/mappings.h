// Reports mapped files: code, which must be probed and unwound, and data, which may be a model.
#pragma once

#define MAX_PATH_STEPS 48
#define PREFIX_BYTES 16
#define PREFIXES 4

// A process that maps code from a file whose name begins with one of these is held.
const volatile u8 probed_prefixes[PREFIXES][PREFIX_BYTES];

static __noinline bool has_prefix(const u8 *name, const volatile u8 *prefix)
{
	for (int i = 0; i < PREFIX_BYTES; i++) {
		if (!prefix[i])
			return i > 0;
		if (prefix[i] != name[i])
			return false;
	}
	return true;
}

// The path is taken here because a short-lived process is gone before /proc can be read.
static __always_inline void read_path(struct file_mapping *record, u32 descriptor)
{
	struct task_struct *task = current_task();
	struct file **files = BPF_CORE_READ(task, files, fdt, fd);
	struct file *file = 0;
	bpf_probe_read_kernel(&file, sizeof(file), files + descriptor);
	struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct mount *mount = (void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);

	record->path_length = 0;
	for (int step = 0; step < MAX_PATH_STEPS && dentry != root; step++) {
		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = BPF_CORE_READ(mount, mnt_parent);
			continue;
		}
		u64 length = *(volatile u32 *)&record->path_length;
		if (length >= PATH_BYTES)
			return;
		long added = bpf_probe_read_kernel_str(record->path + length, NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
		if (added <= 0)
			return;
		record->path_length = length + added;
		if (parent == dentry)
			return;
		dentry = parent;
	}
}

// Returns whether the file is one that gets probes.
static __noinline bool send_file(struct process *process, u32 pid, u64 address, const u64 args[6])
{
	struct file_mapping *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!record) {
		__sync_fetch_and_add(&process->lost, 1);
		return false;
	}
	fill_header(&record->header, RECORD_FILE, pid);
	record->address = address;
	record->length = args[1];
	record->executable = args[2] & PROT_EXEC;
	record->offset = args[5];
	read_path(record, args[4]);
	bool probed = false;
	for (int i = 0; i < PREFIXES; i++)
		probed |= has_prefix(record->path, probed_prefixes[i]);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return probed;
}

static __always_inline void map_code(struct process *process, u32 pid, u64 address, const u64 args[6])
{
	bool probed = send_file(process, pid, address, args);
	process->image = bpf_ktime_get_ns();
	if (probed) {
		process->maps_probed_library = true;
		hold(pid);
	}
}

static __always_inline bool is_notable(struct process *process, u64 number, const u64 args[6], bool failed)
{
	if (number == SYS_munmap)
		return !failed && args[0] < process->files_high && args[0] + args[1] > process->files_low;
	if (args[3] & MAP_ANONYMOUS)
		return false;
	// MAP_DENYWRITE is the dynamic loader's mark on a library's other segments.
	return args[2] & PROT_EXEC ? !failed : !(args[3] & MAP_DENYWRITE);
}

// Reports an mmap or munmap that has just ended, unless the other of the two programs below is to.
static __always_inline void report_mapping(struct pt_regs *regs, u64 number, u64 result, bool by_own_probe)
{
	u64 args[6] = {SYSCALL_ARGS(regs)};
	bool failed = result >= (u64)-MAX_ERRNO;
	u32 pid = current_pid();
	struct process *process = watched(pid);
	if (!process || !is_notable(process, number, args, failed))
		return;
	if (bpf_map_lookup_elem(&with_mapping_probes, &pid) ? !by_own_probe : by_own_probe)
		return;
	if (number == SYS_mmap && args[2] & PROT_EXEC) {
		map_code(process, pid, result, args);
		return;
	}
	if (number == SYS_mmap) {
		send_file(process, pid, result, args);
		if (!failed && (!process->files_high || result < process->files_low))
			process->files_low = result;
		if (!failed && result + args[1] > process->files_high)
			process->files_high = result + args[1];
	}

	struct thread *thread = known_thread() ?: new_thread(process, pid);
	if (!thread)
		return;
	start_call(thread, number == SYS_mmap ? ROW_MMAP : ROW_MUNMAP, args);
	if (failed)
		thread->call.code = -result;
	else
		thread->call.result = result;
	recover_return_address(thread);
	start_cursor(&thread->cursor, regs);
	send_call(process, thread, number == SYS_munmap ? BEHAVIOUR_NAMES_NO_SITE : 0);
}

// A child is held as it first returns to user space, since its parent's probes are not its own.
static __always_inline void hold_if_newborn(void)
{
	u32 pid = current_pid();
	struct process *process = watched(pid);
	if (!process)
		return;
	if (process->newborn && process->maps_probed_library)
		hold(pid);
	process->newborn = false;
}

// This runs for every system call of the machine, so it is attached only while some process needs it.
SEC("tp_btf/sys_exit")
int on_syscall_exit(u64 *context)
{
	struct pt_regs *regs = (void *)context[0];
	u64 number = SYSCALL_NUMBER(regs), result = context[1];
	if (number == SYS_mmap || number == SYS_munmap)
		report_mapping(regs, number, result, false);
	else if ((number == SYS_clone || number == SYS_clone3 || number == SYS_fork) && !result)
		hold_if_newborn();
	return 0;
}

// This is put just after the system call instruction, whose number is the cookie.
SEC("uprobe")
int on_mapping_call(struct pt_regs *regs)
{
	report_mapping(regs, bpf_get_attach_cookie(regs), REG_RESULT(regs), true);
	return 0;
}
