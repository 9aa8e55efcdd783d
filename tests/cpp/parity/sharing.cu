// The heap beside the program's other uses of the card. Each case needs the card to itself.
#include <cuda.h>
#include <unistd.h>

#include <functional>

#include "../unhooked.h"
#include "common.cuh"

__device__ unsigned nulls;

__global__ void idle() {}

__global__ void keep(size_t bytes) {
  if (!malloc(bytes)) atomicAdd(&nulls, 1);
}

// Takes up to that many chunks for each thread, and then frees them.
__global__ void fill_and_free(unsigned most) {
  void* head = nullptr;
  for (void* chunk; most-- && (chunk = malloc(kMiB / 2)); head = chunk) *static_cast<void**>(chunk) = head;
  __syncthreads();
  while (void* chunk = head) head = *static_cast<void**>(chunk), free(chunk);
}

void* take_all_but(size_t bytes) {
  void* memory;
  CUDA(cudaMalloc(&memory, free_bytes() - bytes));
  return memory;
}

void heap_size_that_just_fits() {
  take_all_but(750 * kMiB);
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 512 * kMiB));
  keep<<<4, 100>>>(1000 << 10);
  result("nulls", read(nulls));
}

void heap_size_is_set_aside_after_a_launch() {
  idle<<<1, 1>>>();
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, kGiB));
  keep<<<1, 1>>>(16);
  CUDA(cudaDeviceSynchronize());
  take_all_but(64 * kMiB);
  keep<<<8, 100>>>(1000 << 10);
  result("nulls", read(nulls));
}

void card_is_full_at_the_first_launch() {
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 2 * kGiB));
  void* scratch = take_all_but(kGiB);
  idle<<<1, 1>>>();
  CUDA(cudaFree(scratch));
  keep<<<32, 32>>>(kMiB);
  result("nulls", read(nulls));
}

void host_allocations_after_the_heap_ran_out() {
  constexpr size_t kSide = 32 << 10;
  void* memory;
  size_t pitch;
  cudaPitchedPtr volume;
  cudaArray_t array;
  CUdeviceptr address;
  auto bytes = cudaCreateChannelDesc<char>();
  const std::map<std::string, std::function<int()>> allocations{
      {"cudaMalloc", [&] { return cudaMalloc(&memory, kGiB) ?: cudaFree(memory); }},
      {"cudaMallocPitch", [&] { return cudaMallocPitch(&memory, &pitch, kSide, kSide) ?: cudaFree(memory); }},
      {"cudaMalloc3D", [&] { return cudaMalloc3D(&volume, {1024, 1024, 1024}) ?: cudaFree(volume.ptr); }},
      {"cudaMallocArray", [&] { return cudaMallocArray(&array, &bytes, kSide, kSide) ?: cudaFreeArray(array); }},
      {"cudaMallocAsync", [&] { return cudaMallocAsync(&memory, kGiB, 0) ?: cudaFreeAsync(memory, 0); }},
      {"cuMemAlloc", [&] { return cuMemAlloc(&address, kGiB) ?: cuMemFree(address); }},
  };
  take_all_but(2 * kGiB);
  for (auto& allocation : allocations) {
    fill_and_free<<<1, 64>>>(~0u);
    CUDA(cudaDeviceSynchronize());
    result(allocation.first.c_str(), allocation.second());
    result("last error", cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
  }
}

void request_that_cannot_fit() {
  keep<<<1, 1>>>(16);
  take_all_but(4 * kGiB);
  keep<<<1, 1>>>(6 * kGiB);
  result("nulls", read(nulls));
  result("still free", free_bytes() > 3 * kGiB);
}

void freed_memory_comes_back_unasked() {
  fill_and_free<<<1, 64>>>(1);
  CUDA(cudaDeviceSynchronize());
  size_t before = free_bytes();
  fill_and_free<<<1, 64>>>(128);
  CUDA(cudaDeviceSynchronize());
  auto is_back = [&] { return free_bytes() + 256 * kMiB > before; };
  for (int i = 0; i < 20 && !is_back(); ++i) usleep(100000);
  result("back in two seconds", is_back());
}

void heap_ends_with_its_context() {
  size_t before = free_bytes();
  for (bool in_sight : {true, false}) {
    CUcontext context;
    CUDA(cuCtxCreate(&context, nullptr, 0, 0));
    CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, kGiB));
    keep<<<1, 1>>>(700 * kMiB);
    result("nulls", read(nulls));
    CUDA(in_sight ? cuCtxDestroy(context) : UNHOOKED(cuCtxDestroy)(context));
    if (!in_sight) idle<<<1, 1>>>();
    result("back", free_bytes() + 256 * kMiB > before);
  }
}

int main(int argc, char** argv) {
  return run_case(argc, argv,
                  {{"margin", heap_size_that_just_fits},
                   {"late-size", heap_size_is_set_aside_after_a_launch},
                   {"full-at-first", card_is_full_at_the_first_launch},
                   {"until-null", host_allocations_after_the_heap_ran_out},
                   {"too-large", request_that_cannot_fit},
                   {"give-back", freed_memory_comes_back_unasked},
                   {"destroyed-context", heap_ends_with_its_context}});
}
