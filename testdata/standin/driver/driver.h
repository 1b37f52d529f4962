// What the driver's files share. No entry point calls another, so a probe on
// each sees every call once.
#pragma once
#include <pthread.h>

#include "cuda_api.h"
#include "machine/machine.h"

#pragma GCC visibility push(hidden)

#define GRANULE (2 * MIB)

#define TRY(call)                                \
  do {                                           \
    CUresult failure = (call);                   \
    if (failure != CUDA_SUCCESS) return failure; \
  } while (0)

// Holds the driver's one lock until the entry point returns.
#define LOCK() __attribute__((cleanup(driver_unlock))) pthread_mutex_t *held = driver_lock()
#define ENTER() \
  LOCK();       \
  TRY(check_initialised())

pthread_mutex_t *driver_lock(void);
void driver_unlock(pthread_mutex_t **held);
CUresult check_initialised(void);
CUresult check_device(CUdevice device);
int gpu_of(CUdevice device);

static inline uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

struct CUctx_st {
  CUdevice device;
  bool active;
  int retains;
};

CUresult current_context(CUcontext *context);
CUresult stream_device(CUstream stream, CUdevice *device);

enum kind { DEVICE_MEMORY, MANAGED_MEMORY, PINNED_MEMORY, REGISTERED_MEMORY, MODULE, LIBRARY, GRAPH_EXECUTABLE };

// Anything that is found by an address or a handle, and freed with its context.
struct resource {
  uint64_t key, size, charge;
  enum kind kind;
  CUdevice device;
  CUcontext owner;  // NULL for what outlives contexts
  struct resource *next;
};

// Charges the device and obtains the memory. Leaves the key in wanted->key.
CUresult resource_create(struct resource *wanted);
struct resource *resource_find(uint64_t key, enum kind kind);
bool resource_destroy(uint64_t key, enum kind kind);
void resource_destroy_owned(CUcontext owner);

CUresult allocate_on_device(CUdeviceptr *address, size_t size, enum kind kind, CUdevice device, CUcontext owner);

// These return 0 when address space runs out.
uint64_t address_reserve(uint64_t size, uint64_t alignment);
uint64_t address_take(uint64_t size);
void address_give_back(uint64_t address, uint64_t size);

#pragma GCC visibility pop
