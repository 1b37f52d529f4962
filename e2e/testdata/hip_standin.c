// Stands for libamdhip64: hands out addresses on two devices, and holds no memory.
#include <stddef.h>
#include <stdint.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101 };
static uintptr_t next = (uintptr_t)1 << 44;

static int take(void **pointer, size_t bytes) {
  *pointer = (void *)next;
  next += (bytes + 4095) & ~4095ul;
  return 0;
}

int hipMalloc(void **pointer, size_t bytes) {
  if (bytes >> 36) return OUT_OF_MEMORY;
  return take(pointer, bytes);
}

// As in the real library, one entry point calls another.
int hipMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height) {
  *pitch = (width + 255) & ~255ul;
  return hipMalloc(pointer, *pitch * height);
}

int hipMallocAsync(void **pointer, size_t bytes, void *stream) { return take(pointer, bytes); }
int hipMallocFromPoolAsync(void **pointer, size_t bytes, void *pool, void *stream) { return pool ? take(pointer, bytes) : INVALID_VALUE; }

int hipHostMalloc(void **pointer, size_t bytes, unsigned flags) {
  return flags ? INVALID_VALUE : take(pointer, bytes);
}

int hipFree(void *pointer) { return (uintptr_t)pointer < next ? 0 : INVALID_VALUE; }
int hipMemcpy(void *to, void *from, size_t bytes, int kind) { return to && from ? 0 : INVALID_VALUE; }
int hipSetDevice(int device) { return device < 2 ? 0 : INVALID_DEVICE; }
int hipDeviceReset(void) { return 0; }

static int give_handle(void **handle) { return take(handle, 1); }

int hipStreamCreate(void **stream) { return give_handle(stream); }
int hipStreamCreateWithFlags(void **stream, unsigned flags) { return give_handle(stream); }
int hipStreamCreateWithPriority(void **stream, unsigned flags, int priority) { return give_handle(stream); }

// The start of hipMemPoolProps.
struct pool_properties {
  int allocation_type, handle_types, location_type, device;
};

int hipMemPoolCreate(void **pool, const struct pool_properties *wanted) { return wanted->device < 2 ? give_handle(pool) : INVALID_VALUE; }
int hipDeviceGetDefaultMemPool(void **pool, int device) { return device < 2 ? give_handle(pool) : INVALID_DEVICE; }
int hipDeviceGetMemPool(void **pool, int device) { return hipDeviceGetDefaultMemPool(pool, device); }
