// An executable frees the chunks that a shared library made.
#include "common.cuh"

extern "C" void library_fills(unsigned** chunks, unsigned count);

__device__ unsigned total;

__global__ void drain(unsigned** chunks) {
  atomicAdd(&total, *chunks[threadIdx.x]);
  delete chunks[threadIdx.x];
}

int main() {
  constexpr unsigned kCount = 256;
  unsigned** chunks;
  CUDA(cudaMalloc(&chunks, kCount * sizeof *chunks));
  library_fills(chunks, kCount);
  drain<<<1, kCount>>>(chunks);
  result("total", read(total));
  CUDA(cudaFree(chunks));
}
