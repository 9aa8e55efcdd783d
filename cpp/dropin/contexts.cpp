// Hooks on the calls that end a context, and with it its heap.
#include "dropin.h"

// This runs before the binary's exit handlers, by which its CUDA runtime lets go of the context.
__attribute__((destructor)) static void before_unloading() { warpslab_internal_unloading(); }

extern "C" {

cudaError_t __real_cudaDeviceReset();
cudaError_t __wrap_cudaDeviceReset() {
  int device;
  if (!cudaGetDevice(&device)) warpslab_internal_runtime_resets(device);
  return __real_cudaDeviceReset();
}

CUresult __wrap_cuDevicePrimaryCtxReset_v2(CUdevice device) {
  warpslab_internal_primary_context_ends(device);
  return DRIVER(cuDevicePrimaryCtxReset_v2)(device);
}

// The driver does not tell beforehand whether this is the last reference.
CUresult __wrap_cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  CUresult result = DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
  warpslab_internal_end_lost_heaps();
  return result;
}

CUresult __wrap_cuCtxDestroy_v2(CUcontext context) {
  if (context) warpslab_internal_context_ends(context);
  return DRIVER(cuCtxDestroy_v2)(context);
}
}
