// Lists every number's divisors in one pass, though no thread knows how many it will find.
//
//   nvcc -arch=native -rdc=true divisors.cu $(pkg-config --cflags --libs warpslab)
#include <cstdio>
#include <vector>
#include <warpslab.hpp>

constexpr int numbers = 20000;

__global__ void list_divisors(warpslab::heap_ref heap, warpslab_list* rows) {
  int number = blockIdx.x * blockDim.x + threadIdx.x;
  if (number >= numbers) return;
  warpslab::vector<int> divisors(heap);
  for (int candidate = 1; candidate <= number; ++candidate) {
    if (number % candidate == 0) divisors.push_back(candidate);
  }
  rows[number] = divisors.release();
}

std::vector<std::vector<int>> sieve_on_cpu() {
  std::vector<std::vector<int>> divisors(numbers);
  for (int divisor = 1; divisor < numbers; ++divisor) {
    for (int multiple = divisor; multiple < numbers; multiple += divisor) divisors[multiple].push_back(divisor);
  }
  return divisors;
}

int main() try {
  warpslab::heap heap;
  warpslab_list* rows;
  if (cudaMalloc(&rows, numbers * sizeof *rows) != cudaSuccess) throw std::runtime_error("cudaMalloc failed");

  list_divisors<<<numbers / 256 + 1, 256>>>(heap.ref(), rows);
  warpslab::column<int> column = heap.gather<int>(rows, numbers);  // throws if a vector could not grow

  std::vector<int64_t> offsets = column.offsets_to_host();
  std::vector<int> values = column.values_to_host();
  std::vector<std::vector<int>> expected = sieve_on_cpu();
  for (int number = 0; number < numbers; ++number) {
    std::vector<int> row(values.begin() + offsets[number], values.begin() + offsets[number + 1]);
    if (row != expected[number]) throw std::runtime_error("a row differs from the CPU's");
  }
  cudaFree(rows);
  if (heap.statistics().live_chunks != 0) throw std::runtime_error("a chunk is still live");
  std::printf("%zu divisors match the CPU's, and nothing is live\n", values.size());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
