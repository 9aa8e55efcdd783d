// Hooks on CUDA's limits, which read back as the program set them.
//
// CUDA makes its own heap only when a kernel calls its own malloc. So cudaLimitMallocHeapSize still
// serves kernels that we do not, and otherwise costs nothing. We set that much aside in its place.
#include <algorithm>
#include <atomic>

#include "dropin.h"

namespace warpslab_internal {
namespace {

// The size that we gave CUDA's heap, and the one it replaced. Relaxed: they guard nothing.
std::atomic<size_t> enlarged_size{0}, programs_size{0};

void limit_was_set(cudaLimit limit, size_t value) {
  bool aside = registered().stands_aside;
  if (limit == cudaLimitStackSize) {
    warpslab_internal_stack_size_was_set(registered().linked_kernels && !aside && this_binary().facts & kNeedsStack);
  } else if (limit == cudaLimitMallocHeapSize) {
    aside ? ignoring_errors(enlarge_cudas_heap) : warpslab_internal_heap_size_was_set(value);
  }
}

size_t as_the_program_set_it(cudaLimit limit, size_t value) {
  if (limit == cudaLimitStackSize) return warpslab_internal_without_stack_share(value);
  bool enlarged = limit == cudaLimitMallocHeapSize && value == enlarged_size.load(std::memory_order_relaxed);
  return enlarged ? programs_size.load(std::memory_order_relaxed) : value;
}

}  // namespace

void enlarge_cudas_heap() {
  constexpr size_t kMost = size_t{4} << 30, kRound = size_t{64} << 20;
  size_t size, free, total;
  if (warpslab_internal_heap_size_is_cap() || __real_cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize) ||
      size == enlarged_size.load(std::memory_order_relaxed) || cudaMemGetInfo(&free, &total)) {
    return;
  }
  size_t larger = std::min(free / 4, kMost) / kRound * kRound;
  if (larger <= size || __real_cudaDeviceSetLimit(cudaLimitMallocHeapSize, larger)) return;
  programs_size.store(size, std::memory_order_relaxed);
  enlarged_size.store(larger, std::memory_order_relaxed);
}

}  // namespace warpslab_internal

using namespace warpslab_internal;

extern "C" {

cudaError_t __wrap_cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  cudaError_t error = with_room([&] { return __real_cudaDeviceSetLimit(limit, value); });
  if (!error) limit_was_set(limit, value);
  return error;
}

cudaError_t __wrap_cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  cudaError_t error = __real_cudaDeviceGetLimit(value, limit);
  if (!error) *value = as_the_program_set_it(limit, *value);
  return error;
}

// The two interfaces number these limits alike.
CUresult __wrap_cuCtxSetLimit(CUlimit limit, size_t value) {
  CUresult error = with_room_in_driver([&] { return DRIVER(cuCtxSetLimit)(limit, value); });
  if (!error) limit_was_set(static_cast<cudaLimit>(limit), value);
  return error;
}

CUresult __wrap_cuCtxGetLimit(size_t* value, CUlimit limit) {
  CUresult error = DRIVER(cuCtxGetLimit)(value, limit);
  if (!error) *value = as_the_program_set_it(static_cast<cudaLimit>(limit), *value);
  return error;
}
}
