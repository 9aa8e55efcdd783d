// Prints what the host library reads from this program's device code. Macros choose its kernels.
#include <cstdio>

#include "../../cpp/internal.h"

#ifdef ALLOCATE
#include <warpslab.h>
#else
#define ALLOCATE malloc
#endif

__device__ void* volatile sink;

__device__ __noinline__ int count(int depth) {
#ifdef RECURSION_ALLOCATES
  sink = ALLOCATE(16);
#endif
  return depth < 2 ? depth : count(depth - 1) + count(depth - 2);
}

__global__ void allocate() { sink = ALLOCATE(16); }
__global__ void recurse(int* depth) { *depth = count(*depth); }

#ifdef POINTER_ALLOCATES
__device__ void allocate_too(int bytes) { sink = ALLOCATE(bytes); }
__device__ void (*callback)(int) = allocate_too;
__global__ void recurse_and_call(int depth) { callback(count(depth)); }
#endif

int main() {
  using namespace warpslab_internal;
  uint32_t facts = this_binary().facts;
  printf("stack %s, heap %s\n", facts & kNeedsStack ? "raised" : "kept", facts & kCallsCudasHeap ? "CUDA's" : "ours");
}
