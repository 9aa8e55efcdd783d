// The other module of modules.cu.
#include "common.cuh"

__global__ void fill(unsigned** chunks) { chunks[threadIdx.x] = new unsigned{threadIdx.x * 3}; }

extern "C" void library_fills(unsigned** chunks, unsigned count) {
  fill<<<1, count>>>(chunks);
  CUDA(cudaDeviceSynchronize());
}
