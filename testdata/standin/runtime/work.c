// Copies, kernels, streams and graphs. A device holds no data and runs no
// code, so work succeeds at once and whatever is read back is zero.
#include <string.h>

#include "runtime/runtime.h"

enum { HOST_TO_HOST = 0, DEVICE_TO_HOST = 2, FUNCTION_ATTRIBUTES_SIZE = 144 };

static cudaError_t copy(void *to, const void *from, size_t size, int direction) {
  if (direction == HOST_TO_HOST) memmove(to, from, size);
  if (direction == DEVICE_TO_HOST) memset(to, 0, size);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int direction) { return copy(to, from, size, direction); }

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int direction, cudaStream_t stream) {
  return copy(to, from, size, direction);
}

cudaError_t cudaMemcpy2DAsync(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width,
                              size_t height, int direction, cudaStream_t stream) {
  for (size_t row = 0; row < height; row++) copy(to + row * to_pitch, from + row * from_pitch, width, direction);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return IN_CONTEXT(cuStreamCreate(stream, flags)); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  return IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, priority));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudart_remember(cuStreamDestroy_v2(stream)); }

// Events, graphs and kernel images have no state, so one handle serves for all.
static void *stateless;

static cudaError_t give_handle(void **handle) {
  *handle = &stateless;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(void **event, unsigned flags) { return give_handle(event); }
cudaError_t cudaGraphCreate(cudaGraph_t *graph, unsigned flags) { return give_handle((void **)graph); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return cudaSuccess; }
void **__cudaRegisterFatBinary(void *image) { return &stateless; }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags) {
  return IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags) {
  return IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return IN_CONTEXT(cuGraphExecDestroy(executable)); }

cudaError_t cudaFuncGetAttributes(void *attributes, const void *function) {
  memset(attributes, 0, FUNCTION_ATTRIBUTES_SIZE);
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *function, int block_size,
                                                                   size_t shared_bytes, unsigned flags) {
  *blocks = 2;
  return cudaSuccess;
}

// One function of the driver's serves for every kernel.
cudaError_t cudaLaunchKernel(const void *stub, ...) {
  return IN_CONTEXT(cuLaunchKernel((CUfunction)&stateless, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return IN_CONTEXT(cuStreamSynchronize(stream)); }

#define SUCCEEDS(name) \
  cudaError_t name(void) { return cudaSuccess; }

SUCCEEDS(__cudaPopCallConfiguration)
SUCCEEDS(__cudaPushCallConfiguration)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaRegisterFunction)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(cudaDeviceDisablePeerAccess)
SUCCEEDS(cudaDeviceEnablePeerAccess)
SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventRecord)
SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaGraphExecUpdate)
SUCCEEDS(cudaGraphLaunch)
SUCCEEDS(cudaLaunchCooperativeKernel)
SUCCEEDS(cudaMemcpy3DPeerAsync)
SUCCEEDS(cudaMemcpyPeerAsync)
SUCCEEDS(cudaMemset)
SUCCEEDS(cudaMemsetAsync)
SUCCEEDS(cudaSetDeviceFlags)
SUCCEEDS(cudaStreamWaitEvent)
