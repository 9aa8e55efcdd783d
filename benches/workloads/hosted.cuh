// warpslab's linked C functions, on a heap that the `warpslab` command makes. The command loads
// the program as a shared library, so that it needs no C library of its own: see host/cli/bench/hosted.rs.
#include "../../include/warpslab.h"

#define HEAP_HAS_RESET
#define HEAP_IS_HOSTED

extern "C" {
__constant__ warpslab_heap_ref warpslab_default_heap;

struct {
  warpslab_heap_ref (*make_heap)(uint64_t bytes);
  void (*end_round)();
  const char* rust_cubin;  // a path
} bench_host;
}

__device__ void* heap_malloc(size_t n) { return warpslab_malloc(n); }
__device__ void heap_free(void* p) { warpslab_free(p); }
void heap_init(size_t bytes) {
  warpslab_heap_ref heap = bench_host.make_heap(bytes);
  if (cudaError_t error = cudaMemcpyToSymbol(warpslab_default_heap, &heap, sizeof heap)) {
    fprintf(stderr, "%s\n", cudaGetErrorName(error));
    exit(3);
  }
}
// This resets nothing. It is where skipped zeroing is turned off, when that is being measured.
void heap_reset() { bench_host.end_round(); }
