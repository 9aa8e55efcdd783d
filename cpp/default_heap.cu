// Defines the default heap in CUDA C++ rather than in the allocator's PTX, so that the CUDA runtime
// knows the variable and cudaMemcpyToSymbol can set it. Every binary with the device library has
// this file, so it also announces the binary to the host library.
#include <warpslab.h>

#include <cstdio>

#include "internal.h"

extern "C" {
__constant__ warpslab_heap_ref warpslab_default_heap;

// Every version of the host library has this.
__attribute__((weak)) void warpslab_internal_release(int32_t, uint64_t);
}

namespace warpslab_internal {
namespace {

// nvcc lets host code take a device variable's address only through a reference.
const void* address_of(const warpslab_heap_ref& variable) { return &variable; }

Binary announce() {
  const void* key = address_of(warpslab_default_heap);
  if (warpslab_internal_announce) return {key, warpslab_internal_announce(key, WARPSLAB_LAYOUT_VERSION)};
  // Only version 1 of the host library takes no announcements.
  if (warpslab_internal_release) {
    fprintf(stderr,
            "warpslab: the program has warpslab's device code of layout version %d, but the host library has "
            "version 1: build both from the same release\n",
            WARPSLAB_LAYOUT_VERSION);
  }
  return {key, kNeedsStack};
}

__attribute__((constructor)) void announce_when_loaded() { this_binary(); }

}  // namespace

// Constructors make the first call, on one thread.
const Binary& this_binary() {
  static Binary binary;
  if (!binary.key) binary = announce();
  return binary;
}

}  // namespace warpslab_internal
