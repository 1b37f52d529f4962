// Stream-ordered allocation. Its memory belongs to a device, not to a context,
// and a pool keeps nothing back after a free.
#include <stdlib.h>

#include "driver/driver.h"

struct CUmemPoolHandle_st {
  CUdevice device;
};

static struct CUmemPoolHandle_st default_pools[MAX_GPUS];

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
  ENTER();
  CUdevice device;
  TRY(stream_device(stream, &device));
  return allocate_on_device(address, size, DEVICE_MEMORY, pool ? pool->device : device, NULL);
}

static CUresult release(CUdeviceptr address) {
  ENTER();
  return !address || resource_destroy(address, DEVICE_MEMORY) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) { return allocate(address, size, NULL, stream); }
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t size, CUstream stream) { return allocate(address, size, NULL, stream); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { return release(address); }
CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) { return release(address); }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
  return pool ? allocate(address, size, pool, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
  return pool ? allocate(address, size, pool, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  ENTER();
  if (!pool || !properties || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return CUDA_ERROR_INVALID_VALUE;
  TRY(check_device(properties->location.id));
  *pool = malloc(sizeof **pool);
  if (!*pool) return CUDA_ERROR_OUT_OF_MEMORY;
  (*pool)->device = properties->location.id;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  ENTER();
  if (!pool || pool == &default_pools[pool->device]) return CUDA_ERROR_INVALID_VALUE;
  free(pool);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  ENTER();
  TRY(check_device(device));
  default_pools[device].device = device;
  *pool = &default_pools[device];
  return CUDA_SUCCESS;
}
