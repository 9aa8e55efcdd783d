// Binds a heap in the two ways of a linked program, as far as that goes with no GPU.
#include <cstdio>
#include <warpslab.hpp>

__global__ void allocate(void** chunk) { *chunk = warpslab_malloc(16); }

extern "C" warpslab_status warpslab_internal_acquire(int32_t, uint64_t, uint64_t, uint64_t*);

int main() {
  warpslab::options options;
  options.device = WARPSLAB_DEVICE_CPU, options.limit_bytes = 1 << 20;
  try {
    warpslab::heap(options).make_default();
  } catch (const warpslab::error& error) {
    printf("make_default: %s\n", error.what());
  }
  // What the hooks of version 1 do at their first launch.
  uint64_t handle;
  if (warpslab_internal_acquire(0, 1, 0, &handle)) printf("old hooks: %s\n", warpslab_last_error());
}
