// Launches, copies and waits. A device holds no data and runs no code, so they only take time.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver/driver.h"

// Other tools have found the name in this place in NVIDIA's.
struct CUfunc_st {
  uint64_t number;
  char *name;
};

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER();
  *function = calloc(8, sizeof **function);
  (*function)->name = strdup(name);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream, void **arguments, void **extra) {
  ENTER();
  return function && blocks_x ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER();
  return resource_find((uint64_t)executable, GRAPH_EXECUTABLE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  ENTER();
  return to ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  ENTER();
  memset(to, 0, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D *plane) {
  ENTER();
  return plane ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

// It spins, as CUDA does by default while there are more cores than contexts.
CUresult cuStreamSynchronize(CUstream stream) {
  uint64_t wait = machine_setting("STANDIN_WAIT_MICROSECONDS", 0);
  for (uint64_t began = nanoseconds(); wait && nanoseconds() - began < 1000 * wait;) continue;
  ENTER();
  return CUDA_SUCCESS;
}
