// A static heap, without the drop-in, whose kernel recurses. The program ends while another kernel
// is running, unless it is given an argument.
#include <unistd.h>

#include <warpslab.hpp>

#include "require.h"
#include "unhooked.h"

__device__ __noinline__ int descend(warpslab::heap_ref heap, int depth) {
  void* chunk = depth ? nullptr : heap.malloc(64);
  int found = depth ? descend(heap, depth - 1) : chunk != nullptr;
  heap.free(chunk);
  return found;
}

__global__ void recurse(warpslab::heap_ref heap, int depth) {
  if (!descend(heap, depth)) __trap();
}

__global__ void sleep_for_a_while() {
  for (int i = 0; i < 30000; ++i) __nanosleep(1000000);
}

int main(int argc, char**) {
  CUDA(cudaFree(nullptr));
  static warpslab::heap heap;
  REQUIRE(real_stack_limit() == 1024 + WARPSLAB_STACK_BYTES);
  recurse<<<64, 256>>>(heap.ref(), 15);
  heap.synchronize();
  if (argc > 1) return 0;
  sleep_for_a_while<<<1, 1>>>();
  CUDA(cudaGetLastError());
  alarm(8);
}
