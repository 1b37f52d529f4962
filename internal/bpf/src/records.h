// What the probes and user space exchange. bpf2go turns these into Go types.
#pragma once

#define MAX_FRAMES 160
#define MAX_PYTHON_FRAMES 120
#define MAX_TORCH_DEVICES 16
#define MAX_NESTING 4
#define MEMOS 8
#define WORK_KINDS 4
#define CALL_ARGUMENTS 5
#define PATH_BYTES 2048
#define NAME_BYTES 256

enum record_kind {
	RECORD_CALL = 1,
	RECORD_MEMORY,
	RECORD_CURSOR,
	RECORD_FILE,
	RECORD_FORK,
	RECORD_EXEC,
	RECORD_EXIT,
	RECORD_HELD,
	RECORD_THREAD_EXIT,
	RECORD_PYTHON_CODE,
	// The main thread has ended, and the process goes on.
	RECORD_LEADER_EXIT,
	RECORD_STEP,
};

struct header {
	u64 time;
	u32 pid;
	u32 tid;
	enum record_kind kind;
	u32 unused;
};

// How a probed function is to be treated. It travels in the probe's cookie.
enum behaviour {
	// Report on entry, and on return only a failure.
	BEHAVIOUR_RELEASES = 1 << 0,
	// There is no return probe.
	BEHAVIOUR_ENTRY_ONLY = 1 << 1,
	// Needs no stack, as a change of the thread's current context or device does not.
	BEHAVIOUR_SELECTS = 1 << 2,
	// The first argument points to a result.
	BEHAVIOUR_FIRST_IS_RESULT = 1 << 3,
	// The first argument points to a structure, whose start is to be copied.
	BEHAVIOUR_FIRST_IS_STRUCT = 1 << 4,
	// User space is to be woken at once.
	BEHAVIOUR_URGENT = 1 << 5,
	// The fourth argument is a device of PyTorch's, whose largest free block is to be the result.
	BEHAVIOUR_MEASURES_POOLS = 1 << 6,
	// A negative second argument is a release, which needs no stack.
	BEHAVIOUR_SECOND_IS_SIGNED = 1 << 7,
	// It gives memory back and so names no site. Its stack is taken only if it fails.
	BEHAVIOUR_NAMES_NO_SITE = 1 << 8,
	// Its return is seen by probes on its return instructions, and its return address is left alone.
	BEHAVIOUR_BY_EXITS = 1 << 9,
	// Set by the probes: the cursor is at the function's entry, and not yet in its caller.
	BEHAVIOUR_AT_ENTRY = 1 << 10,
	// It is summed. The cookie's family is its kind of work, extra_argument its shape, and extra_offset
	// its subject if the shape gives none.
	BEHAVIOUR_PROFILED = 1 << 11,
	// The third argument is a kernel's name, which is to be copied.
	BEHAVIOUR_THIRD_IS_NAME = 1 << 12,
};

struct cookie {
	u16 row;
	u16 behaviour;
	// Of nested calls in one family, only one is reported. 0 is no family.
	u8 family;
	// Unless extra_argument is 0, one more word is read from extra_offset bytes past it.
	u8 extra_argument;
	u8 extra_offset;
	// Unless this is 0, a call is passed over when that argument is 0.
	u8 required_argument;
};

// Where a profiled call has its subject, which is a kernel or a direction, and its size.
enum shape {
	SHAPE_NONE = 0,
	SHAPE_KERNEL_FIRST,
	SHAPE_KERNEL_SECOND,
	// The size is third.
	SHAPE_COPY,
	// The size is third and a cudaMemcpyKind fourth.
	SHAPE_COPY_WITH_DIRECTION,
	// The size is fifth.
	SHAPE_PEER_COPY,
	// The width, the height and a cudaMemcpyKind are fifth to seventh.
	SHAPE_ROWS,
	// The first points to a CUDA_MEMCPY2D.
	SHAPE_PLANE,
};

// cudaMemcpyDefault.
#define DIRECTION_BY_ADDRESS 4

struct gate_key {
	u32 pid, work;
};

struct tally_key {
	u64 subject;
	u32 pid;
	u16 row, unused;
};

struct tally {
	u64 calls, failures, bytes, nanoseconds;
};

enum syscall_row { ROW_OVERFLOW = 0xfffd, ROW_MMAP = 0xfffe, ROW_MUNMAP = 0xffff };

enum stack_end {
	STACK_COMPLETE = 0,
	STACK_TRUNCATED,
	// An unwinding rule was missing. A cursor and the rest of the stack came before the call.
	STACK_COPIED,
	// No frames follow. They are those of the thread's last call with the same memo.
	STACK_RECALLED,
};

// Followed by `frames` return addresses, and then by `python_frames` of those.
struct call {
	struct header header;
	u64 image;
	u64 args[CALL_ARGUMENTS];
	u64 result;
	u64 extra;
	s32 code;
	// How many probed calls are open on the thread, this one included if it is returning.
	u32 depth;
	u16 row;
	u8 frames;
	u8 stack_end;
	u16 python_frames;
	// Where the thread's stack is remembered, or MEMOS if it is not.
	u16 memo;
};

struct python_frame {
	// Names a python_code. It is 0 for a frame that runs no code.
	u64 identity;
	// Of the current instruction, in bytes.
	s32 offset;
	// Set on the outermost frame that one call of the native evaluator runs.
	u32 ends_run;
};

// A code object, followed by its table of lines. The name and file are the starts of str objects.
struct python_code {
	struct header header;
	u64 identity;
	s32 first_line;
	u32 lines_length;
	u8 name[192];
	u8 file[512];
};

// Where a process's CPython keeps things. All but the first three are offsets, and 0 if it has no such field.
struct python {
	// Tells this interpreter from an earlier one under the same PID.
	u64 since;
	// The address of the pointer to it.
	u64 main_interpreter;
	u64 code_type;
	u32 interpreter_threads;
	u16 thread_next, thread_id, thread_frame;
	// Where has_cframe is set, thread_frame leads to a structure that has the frame.
	u16 has_cframe, cframe_current;
	u16 frame_code, frame_instruction, frame_previous, frame_is_entry, frame_owner;
	// Owners from this value on mark frames that stand for the evaluator itself.
	u16 first_shim_owner;
	u16 code_file, code_name, code_first_line, code_lines, code_instructions, bytes_data;
};

// The pools from which PyTorch's caching allocator serves ordinary requests, large and small.
struct torch_pools {
	u64 size_offset;
	u64 by_device[MAX_TORCH_DEVICES][2];
};

// A piece of the process's memory, for the thread's next call.
struct memory {
	struct header header;
	u64 address;
	u64 length;
	u8 data[PAGE_SIZE];
};

// A return probe replaces the return address of the frame that has this canonical frame address.
struct hijack {
	u64 cfa;
	// 0 until it is needed.
	u64 return_address;
};

// Where unwinding stands.
struct cursor {
	struct header header;
	u64 pc, sp, fp, link;
	struct hijack hijacks[MAX_NESTING];
};

struct file_mapping {
	struct header header;
	u64 address, length, offset;
	u32 executable;
	u32 path_length;
	// NUL-terminated names, from the file up to the process's root.
	u8 path[PATH_BYTES + NAME_BYTES];
};

struct lifecycle {
	struct header header;
	u64 lost;
	u32 parent;
	// As wait(2) encodes it.
	s32 status;
	bool shares_memory;
	bool new_leader;
	bool oom_killed;
};

enum rule_kind {
	RULE_GIVE_UP = 0,
	RULE_OUTERMOST,
	RULE_FROM_SP,
	RULE_FROM_FP,
	// A realigned frame: the canonical frame address is stored near the frame pointer.
	RULE_STORED,
};

struct rule_key {
	u64 image;
	u64 pc;
};

// One row of .eh_frame. An offset of 0 means that the register still holds the value.
struct rule {
	s32 cfa_offset;
	s32 fp_offset;
	s32 return_offset;
	enum rule_kind kind;
};

// A watched process.
struct process {
	// Changes whenever code is mapped, which retires every rule learnt before.
	u64 image;
	// Encloses every mapping that may be a model file.
	u64 files_low, files_high;
	// What reading_began was when a probed function last returned.
	u64 last_call;
	s64 open_calls;
	u64 lost;
	// By kind of work: the profiled calls that have met a probe, and those being timed now.
	u64 probed_calls[WORK_KINDS];
	s64 unfinished[WORK_KINDS];
	// Set on a forked child until it first returns to user space.
	bool newborn;
	bool maps_probed_library;
	// Set for llmtrace itself, whose children are watched although it is not.
	bool only_children;
};
