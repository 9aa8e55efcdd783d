// Kernels that allocate, for an executable, a library or a plug-in.
#include "module.h"

#include <cstdio>
#include <cstdlib>

#ifdef EXPLICIT
#include <warpslab.hpp>
#define malloc warpslab_malloc
#define free warpslab_free
#endif

namespace {

constexpr unsigned kBlocks = 128, kThreads = 256, kWords = 256;

struct Table {
  unsigned* chunks[kBlocks * kThreads];
  unsigned good;
};

__global__ void allocate(Table* table) {
  unsigned index = blockIdx.x * kThreads + threadIdx.x;
  auto* chunk = static_cast<unsigned*>(malloc(kWords * sizeof(unsigned)));
  if (chunk) chunk[0] = chunk[kWords - 1] = index;
  table->chunks[index] = chunk;
  if (index == 0) table->good = 0;
}

__global__ void release(Table* table) {
  unsigned index = blockIdx.x * kThreads + threadIdx.x;
  unsigned* chunk = table->chunks[index];
  if (chunk && chunk[0] == index && chunk[kWords - 1] == index) atomicAdd(&table->good, 1);
  free(chunk);
}

void require(cudaError_t error) {
  if (!error) return;
  puts(cudaGetErrorName(error));
  exit(1);
}

void* fill() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) || !devices) return nullptr;
#ifdef EXPLICIT
  static auto* const heap = new warpslab::heap;
  heap->make_default();
#endif
  Table* table;
  require(cudaMalloc(&table, sizeof *table));
  allocate<<<kBlocks, kThreads>>>(table);
  require(cudaGetLastError());
  require(cudaDeviceSynchronize());
  return table;
}

void drain(void* filled) {
  if (!filled) return void(puts("no GPU"));
  auto* table = static_cast<Table*>(filled);
  release<<<kBlocks, kThreads>>>(table);
  require(cudaGetLastError());
  unsigned good;
  require(cudaMemcpy(&good, &table->good, sizeof good, cudaMemcpyDeviceToHost));
  require(cudaFree(table));
  puts(good == kBlocks * kThreads ? "served" : "chunks are null or overwritten");
}

}  // namespace

extern "C" Module MODULE() { return {fill, drain}; }
