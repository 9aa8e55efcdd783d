// What libwarpslab.so offers the static libraries. host/c_api/ has the definitions.
//
// `binary` names the executable or shared library that calls: it is the host's stand-in for that
// binary's warpslab_default_heap.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUctx_st;

namespace warpslab_internal {

// What a binary's machine code shows, or must be assumed where it cannot be read.
enum Facts : uint32_t {
  kNeedsStack = 1 << 0,      // a kernel whose stack CUDA cannot size calls the allocator
  kCallsCudasHeap = 1 << 1,  // a kernel calls CUDA's own malloc
  kUnderSanitizer = 1 << 2   // compute-sanitizer runs the process
};

struct Binary {
  const void* key;
  uint32_t facts;
};

// The binary that calls, which has been announced by then.
__attribute__((visibility("hidden"))) const Binary& this_binary();

}  // namespace warpslab_internal

extern "C" {

// Reads the binary's device code and gives its Facts. Another layout version is printed. Weak, since
// a binary that has only kernels need not link the host library.
__attribute__((weak)) uint32_t warpslab_internal_announce(const void* binary, uint32_t layout_version);

// Null if there is no driver, or it lacks the function.
void* warpslab_internal_driver_function(const char* name);

// Call it at each launch. When the result changes, heaps have to be bound again.
uint64_t warpslab_internal_launching();

// The handle of the context's heap, which starts with heap_size. Without one, the reason is printed
// and the handle has no memory. False if the next launch should ask again.
bool warpslab_internal_heap_for(const void* binary, CUctx_st* context, uint64_t heap_size, uint64_t* handle);

// Each reports on a heap and frees it: the first two before its context ends, the last afterwards.
void warpslab_internal_context_ends(CUctx_st* context);
void warpslab_internal_primary_context_ends(int32_t device);
void warpslab_internal_end_lost_heaps();

// Before a binary is unloaded, and perhaps its CUDA runtime with it.
void warpslab_internal_unloading();

// Before cudaDeviceReset, which ends the primary context unless another is current.
void warpslab_internal_runtime_resets(int32_t device);

// Returns the heaps' unused memory to the driver. False if there was none.
bool warpslab_internal_give_back();

// These concern the current context's limits.
bool warpslab_internal_heap_size_is_cap();
void warpslab_internal_heap_size_was_set(uint64_t bytes);
void warpslab_internal_keep_stack_share();
void warpslab_internal_stack_size_was_set(bool needs_share);
size_t warpslab_internal_without_stack_share(size_t limit);

// Prints that all of the binary's kernels, or some, use CUDA's own heap.
void warpslab_internal_tell_of_cudas_heap(const void* binary, bool all_kernels);

// Whether the module linked from these objects should run on CUDA's heap, for compute-sanitizer.
bool warpslab_internal_stands_aside(const void* binary, const void* const* objects, size_t count);
}
