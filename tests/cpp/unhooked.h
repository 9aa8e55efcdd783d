// Calls of the driver that the drop-in does not see, like those of a library that does not link it.
#pragma once
#include <cuda.h>
#include <cuda_runtime.h>

#include "require.h"

inline void* driver_entry_point(const char* name) {
  void* function = nullptr;
  CUDA(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr));
  return function;
}

#define UNHOOKED(name) reinterpret_cast<decltype(&name)>(driver_entry_point(#name))

inline size_t real_stack_limit() {
  size_t bytes;
  CUDA(UNHOOKED(cuCtxGetLimit)(&bytes, CU_LIMIT_STACK_SIZE));
  return bytes;
}
