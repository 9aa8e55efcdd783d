// Thrust and CUB, on values that a kernel worked out in chunks.
#include <thrust/device_vector.h>
#include <thrust/scan.h>

#include <cub/device/device_radix_sort.cuh>

#include "common.cuh"

constexpr int kCount = 1 << 12;

__global__ void scramble(unsigned* values) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  auto* chunk = static_cast<volatile unsigned*>(malloc(16 + id % 100));
  *chunk = id * 2654435761u % 1000;
  values[id] = *chunk;
  free(const_cast<unsigned*>(chunk));
}

int main() {
  thrust::device_vector<unsigned> values(kCount), sorted(kCount);
  unsigned *from = values.data().get(), *to = sorted.data().get();
  scramble<<<kCount / 256, 256>>>(from);
  result("sum", thrust::reduce(values.begin(), values.end()));

  size_t bytes = 0;
  CUDA(cub::DeviceRadixSort::SortKeys(nullptr, bytes, from, to, kCount));
  thrust::device_vector<char> scratch(bytes);
  CUDA(cub::DeviceRadixSort::SortKeys(scratch.data().get(), bytes, from, to, kCount));
  thrust::inclusive_scan(sorted.begin(), sorted.end(), sorted.begin());
  result("lower half", sorted[kCount / 2]);
}
