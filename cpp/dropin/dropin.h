// The hooks that make the heap appear by itself. The link line has a --wrap flag for every __wrap_
// function in this folder, so the program's calls to CUDA pass through them first.
//
// Each executable or shared library that links the drop-in has its own device module and its own
// copy of the hooks. The heaps, one for each context, belong to libwarpslab.so and are shared.
// Hooks run before main and after it, so nothing here has a destructor.
//
// nvcc compiles all device allocation to calls of three functions, and the device linker prefers
// our definitions to CUDA's. NVIDIA does not document this, so the tests inspect the linked code
// and run it.
//
// A launch uses the heap of the context where the kernel runs, also on another context's stream, or
// through the driver with a handle from the runtime. A green context shares its primary context's
// heap. If the card was too full for a heap, each launch tries again.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "../internal.h"

extern "C" {
cudaError_t __real_cudaDeviceGetLimit(size_t*, cudaLimit);
cudaError_t __real_cudaDeviceSetLimit(cudaLimit, size_t);
}

// The driver's function of that exact name, which `like` declares. It is looked up at run time, so
// that a program which never calls the driver need not link it.
#define DRIVER_AS(name, like)                                                                       \
  [](auto... arguments) {                                                                           \
    static auto* const function = reinterpret_cast<decltype(&like)>(warpslab_internal_driver_function(name)); \
    return function ? function(arguments...) : CUDA_ERROR_NOT_INITIALIZED;                          \
  }

#define QUOTED(name) #name
// cuda.h turns some names into those of their latest versions.
#define DRIVER(name) DRIVER_AS(QUOTED(name), name)

namespace warpslab_internal {

// registration.cpp: what the binary has registered with the CUDA runtime.
struct Registered {
  // Kernels that went through the device linker, and others, which cannot call our malloc.
  bool linked_kernels, unlinked_kernels;
  // The driver will link them again, without our malloc.
  bool stands_aside;
};
const Registered& registered();

// binding.cpp: call it before anything that can start a kernel. Null stands for the current context.
void prepare_context_of(cudaStream_t stream);

// limits.cpp: for a binary that stands aside, whose kernels may count on a heap that grows.
void enlarge_cudas_heap();

// Makes a runtime call again if it failed for want of memory that the heaps can give back.
template <class Call>
cudaError_t with_room(Call call) {
  bool had_error = cudaPeekAtLastError() != cudaSuccess;
  cudaError_t error = call();
  if (error != cudaErrorMemoryAllocation || !warpslab_internal_give_back()) return error;
  if (!had_error) cudaGetLastError();
  return call();
}

template <class Call>
CUresult with_room_in_driver(Call call) {
  CUresult error = call();
  return error == CUDA_ERROR_OUT_OF_MEMORY && warpslab_internal_give_back() ? call() : error;
}

// Runs calls whose failure the program should not find with cudaGetLastError.
template <class Calls>
void ignoring_errors(Calls calls) {
  bool had_error = cudaPeekAtLastError() != cudaSuccess;
  calls();
  if (!had_error) cudaGetLastError();
}

}  // namespace warpslab_internal

// Hooks that run `before`, and then make the call with room.
#define HOOK(name, before, parameters, arguments)                                \
  cudaError_t __real_##name parameters;                                          \
  cudaError_t __wrap_##name parameters {                                         \
    before;                                                                      \
    return warpslab_internal::with_room([&] { return __real_##name arguments; }); \
  }

#define DRIVER_HOOK(name, before, parameters, arguments)                                                    \
  CUresult __wrap_##name parameters {                                                                       \
    before;                                                                                                 \
    return warpslab_internal::with_room_in_driver([&] { return DRIVER_AS(#name, __wrap_##name) arguments; }); \
  }

// A function that takes a stream has a twin for nvcc's --default-stream=per-thread.
#define BOTH(hook, name, before, parameters, arguments) \
  hook(name, before, parameters, arguments) hook(name##_ptsz, before, parameters, arguments)
