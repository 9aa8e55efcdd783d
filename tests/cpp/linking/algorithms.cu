// Thrust and CUB choose their kernels by the linked module's virtual architecture. They must give
// the CPU's results in a module that also allocates. On success it prints only "served".
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <cub/device/device_histogram.cuh>
#include <numeric>
#include <vector>

#include "module.h"

extern "C" Module first();

namespace {

using Numbers = std::vector<int>;
using DeviceNumbers = thrust::device_vector<int>;
constexpr int kCount = 1 << 20, kValues = 200;

int failures = 0;

void expect(bool holds, const char* what) {
  if (!holds) printf("wrong: %s\n", what), ++failures;
}

Numbers on_host(const DeviceNumbers& numbers) {
  Numbers copy(numbers.size());
  thrust::copy(numbers.begin(), numbers.end(), copy.begin());
  return copy;
}

__global__ void compiled_for(int* arch) {
#ifdef __CUDA_ARCH__
  *arch = __CUDA_ARCH__ / 10;
#endif
}

void check_label() {
  DeviceNumbers arch(1);
  compiled_for<<<1, 1>>>(arch.data().get());
  cudaFuncAttributes attributes;
  expect(!cudaFuncGetAttributes(&attributes, compiled_for) && attributes.ptxVersion == on_host(arch)[0], "ptxVersion");
}

void check_thrust(Numbers numbers) {
  DeviceNumbers device(numbers.begin(), numbers.end()), device_sums(kCount);
  Numbers sums(kCount);
  std::partial_sum(numbers.begin(), numbers.end(), sums.begin());
  expect(thrust::reduce(device.begin(), device.end()) == sums.back(), "reduce");
  thrust::inclusive_scan(device.begin(), device.end(), device_sums.begin());
  expect(on_host(device_sums) == sums, "inclusive_scan");
  std::sort(numbers.begin(), numbers.end());
  thrust::sort(device.begin(), device.end());
  expect(on_host(device) == numbers, "sort");
}

void check_cub(const Numbers& numbers) {
  DeviceNumbers device(numbers.begin(), numbers.end()), device_counts(kValues);
  size_t bytes = 0;
  auto histogram = [&](void* scratch) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, device.data().get(), device_counts.data().get(),
                                               kValues + 1, 0, kValues, kCount);
  };
  expect(!histogram(nullptr), "the histogram's size");
  DeviceNumbers scratch(bytes / sizeof(int) + 1);
  Numbers counts(kValues);
  for (int number : numbers) ++counts[number];
  expect(!histogram(scratch.data().get()) && on_host(device_counts) == counts, "histogram");
}

}  // namespace

int main() {
  Numbers numbers(kCount);
  for (unsigned i = 0; i < kCount; ++i) numbers[i] = (i * 0x9e3779b9u >> 8) % kValues;
  void* chunks = first().fill();
  check_label();
  check_thrust(numbers);
  check_cub(numbers);
  first().drain(chunks);
  return failures;
}
