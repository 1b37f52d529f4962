// Streams. Each stays with the device that was current when it was made.
#include <stdlib.h>

#include "driver/driver.h"

struct CUstream_st {
  CUdevice device;
};

static bool is_default(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD; }

CUresult stream_device(CUstream stream, CUdevice *device) {
  CUcontext context = NULL;
  if (is_default(stream)) TRY(current_context(&context));
  *device = context ? context->device : stream->device;
  return CUDA_SUCCESS;
}

static CUresult create(CUstream *stream) {
  ENTER();
  CUdevice device;
  TRY(stream_device(NULL, &device));
  if (!stream) return CUDA_ERROR_INVALID_VALUE;
  *stream = malloc(sizeof **stream);
  if (!*stream) return CUDA_ERROR_OUT_OF_MEMORY;
  (*stream)->device = device;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return create(stream); }
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) { return create(stream); }

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER();
  if (is_default(stream)) return CUDA_ERROR_INVALID_VALUE;
  free(stream);
  return CUDA_SUCCESS;
}
