package probe

import (
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
)

// workRow describes functions that are summed by --profile, or that tell a kernel's name.
type workRow struct {
	// symbols are separated by spaces. Each stands for its per-thread-stream forms too.
	symbols   string
	work      event.Work
	shape     bpf.Shape
	direction event.Direction
	// lookup is set on a function that turns its third argument, a name, into a handle, and alias on
	// one that turns its second, a handle, into another.
	lookup, alias bool
	// name is what reports call the function. It is set in workRows.
	name string
}

// Within each kind of work the hottest come first, since classic probes come off one at a time.
var workTable = []workRow{
	{symbols: "cuLaunchKernel cudaLaunchKernel __cudaLaunchKernel hipLaunchKernel hipModuleLaunchKernel", shape: bpf.ShapeKernelFirst},
	// AMD's matrix libraries launch through this one. Older releases export only its C++ name.
	{symbols: "hipExtModuleLaunchKernel _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j", shape: bpf.ShapeKernelFirst},
	{symbols: "cuLaunchKernelEx cudaLaunchKernelExC hipLaunchKernelExC hipDrvLaunchKernelEx", shape: bpf.ShapeKernelSecond},
	{symbols: "cuGraphLaunch cudaGraphLaunch hipGraphLaunch"},
	{symbols: "cuLaunchCooperativeKernel cudaLaunchCooperativeKernel hipLaunchCooperativeKernel hipModuleLaunchCooperativeKernel hipExtLaunchKernel", shape: bpf.ShapeKernelFirst},

	{symbols: "cudaMemcpyAsync cudaMemcpy hipMemcpyAsync hipMemcpy hipMemcpyWithStream", work: event.Copies, shape: bpf.ShapeCopyWithDirection},
	{symbols: "cuMemcpyHtoDAsync_v2 cuMemcpyHtoD_v2 hipMemcpyHtoDAsync hipMemcpyHtoD", work: event.Copies, shape: bpf.ShapeCopy, direction: event.HostToDevice},
	{symbols: "cuMemcpyDtoHAsync_v2 cuMemcpyDtoH_v2 hipMemcpyDtoHAsync hipMemcpyDtoH", work: event.Copies, shape: bpf.ShapeCopy, direction: event.DeviceToHost},
	{symbols: "cuMemcpyDtoDAsync_v2 cuMemcpyDtoD_v2 hipMemcpyDtoDAsync hipMemcpyDtoD", work: event.Copies, shape: bpf.ShapeCopy, direction: event.DeviceToDevice},
	{symbols: "cuMemcpyAsync cuMemcpy cuMemcpyWithAttributesAsync", work: event.Copies, shape: bpf.ShapeCopy, direction: event.ByAddress},
	{symbols: "cuMemcpyPeerAsync cuMemcpyPeer cudaMemcpyPeerAsync cudaMemcpyPeer hipMemcpyPeerAsync hipMemcpyPeer",
		work: event.Copies, shape: bpf.ShapePeerCopy, direction: event.BetweenDevices},
	{symbols: "cudaMemcpy2DAsync cudaMemcpy2D hipMemcpy2DAsync hipMemcpy2D", work: event.Copies, shape: bpf.ShapeRows},
	{symbols: "cuMemcpy2DAsync_v2 cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2", work: event.Copies, shape: bpf.ShapePlane},
	{symbols: "cuMemcpy3DAsync_v2 cuMemcpy3D_v2 cuMemcpy3DPeerAsync cuMemcpy3DPeer cuMemcpyBatchAsync cuMemcpyBatchAsync_v2 " +
		"cuMemcpy3DBatchAsync cuMemcpy3DBatchAsync_v2 cuMemcpy3DWithAttributesAsync hipMemcpy3DAsync hipMemcpy3D",
		work: event.Copies, direction: event.Unsized},

	{symbols: "cuStreamSynchronize cudaStreamSynchronize hipStreamSynchronize", work: event.Waits},
	{symbols: "cuEventSynchronize cudaEventSynchronize hipEventSynchronize", work: event.Waits},
	{symbols: "cuCtxSynchronize cuCtxSynchronize_v2 cudaDeviceSynchronize hipDeviceSynchronize", work: event.Waits},

	{symbols: "cuModuleGetFunction cuLibraryGetKernel hipModuleGetFunction", work: Lookups, lookup: true},
	{symbols: "cuKernelGetFunction", work: Lookups, alias: true},
}

// Lookups stands, among the kinds of work, for the calls that tell kernels' names. They are not hot.
const Lookups = event.WorkCount

// workRows has one symbol a row, and is indexed by bpf.Cookie.Row less firstWorkRow.
var workRows = func() (each []workRow) {
	for _, r := range workTable {
		for symbol := range strings.FieldsSeq(r.symbols) {
			r.symbols, r.name = symbol, withoutVersion(strings.TrimLeft(code.Demangle(symbol, demangle.NoParams), "_"))
			each = append(each, r)
		}
	}
	return each
}()

const firstWorkRow = 0x8000

func workRowOf(row uint16) *workRow {
	if index := int(row) - firstWorkRow; index >= 0 && index < len(workRows) {
		return &workRows[index]
	}
	return nil
}

func (r *workRow) library() Library {
	switch {
	case strings.HasPrefix(r.name, "hip"):
		return HIP
	case strings.HasPrefix(r.name, "cuda"):
		return Runtime
	}
	return Driver
}

func (r *workRow) launchesKernel() bool {
	return r.shape == bpf.ShapeKernelFirst || r.shape == bpf.ShapeKernelSecond
}

func (r *workRow) cookie(index int) bpf.Cookie {
	// The families of work lie above those of memory.
	const firstFamily = 64
	cookie := bpf.Cookie{Row: uint16(firstWorkRow + index)}
	switch {
	case r.lookup:
		cookie.Behaviour = bpf.Selects | bpf.FirstIsResult | bpf.ThirdIsName
	case r.alias:
		cookie.Behaviour = bpf.Selects | bpf.FirstIsResult
	default:
		cookie.Behaviour, cookie.Family = bpf.Profiled, firstFamily+uint8(r.work)
		cookie.ExtraArgument, cookie.ExtraOffset = uint8(r.shape), uint8(max(r.direction, 1)-1)
	}
	return cookie
}

// WorkPoints finds the functions of one kind of work in a driver or runtime, the hottest first.
func WorkPoints(object *code.Object, work event.Work) []bpf.Point {
	var found points
	for index, r := range workRows {
		if r.work == work {
			for _, suffix := range []string{"", "_ptsz", "_ptds", "_spt"} {
				found.add(object, r.symbols+suffix, r.cookie(index))
			}
		}
	}
	return found
}

// WorkOf says which kind of work a sum belongs to.
func WorkOf(key bpf.TallyKey) event.Work {
	if r := workRowOf(key.Row); r != nil {
		return r.work
	}
	return event.Work(key.Subject)
}

// DecodeWork is Decode for a call that is summed. Only its failure is an event.
func (d *Decoder) DecodeWork(record *bpf.Call) *event.Call {
	r := workRowOf(record.Row)
	if record.Code == 0 || r.work == Lookups {
		return nil
	}
	call := &event.Call{
		Name: r.name, Op: event.DoWork, Memory: event.DeviceMemory, Thread: int(record.Header.Tid),
		Code: int(record.Code), Bytes: record.Args[1], Device: event.UnknownDevice,
	}
	d.locate(call, &row{op: call.Op, library: r.library()}, d.thread(record.Header.Tid), record)
	return call
}

// IsWork reports whether a record is for DecodeWork and Kernels.
func IsWork(record *bpf.Call) bool { return workRowOf(record.Row) != nil }
