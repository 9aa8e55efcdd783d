// Hooks on the calls by which nvcc's constructors register device code. They run on one thread.
#include <fatbinary_section.h>

#include <algorithm>
#include <vector>

#include "dropin.h"

// The object with our malloc. nvcc makes up its name, so the build supplies it.
extern "C" __attribute__((visibility("hidden"))) const __fatBinC_Wrapper_t WARPSLAB_MALLOC_OBJECT;

namespace warpslab_internal {
namespace {

Registered found;
// A module's kernels are registered right after it.
void** last_linked_module;

// The module as it should be registered. One that stands aside has no machine code, so the driver
// links its objects again, as it does on a GPU that the program was not built for. Ours is left out.
const __fatBinC_Wrapper_t* to_register(const __fatBinC_Wrapper_t* linked) {
  auto* const* first = static_cast<const void* const*>(linked->filename_or_fatbins);
  auto* const* last = first;
  while (last && *last) ++last;
  const void* ours = WARPSLAB_MALLOC_OBJECT.data;
  if (std::find(first, last, ours) == last || !warpslab_internal_stands_aside(this_binary().key, first, last - first)) {
    return linked;
  }
  found.stands_aside = true;

  auto* objects = new std::vector<const void*>(first, last + 1);
  objects->erase(std::find(objects->begin(), objects->end(), ours));
  // A container's header, whose second word is the length of its contents.
  static unsigned long long empty[16];
  empty[0] = linked->data[0];
  static __fatBinC_Wrapper_t without_ours;
  return &(without_ours = {linked->magic, linked->version, empty, objects->data()});
}

}  // namespace

const Registered& registered() { return found; }

}  // namespace warpslab_internal

using namespace warpslab_internal;

extern "C" {

void** __real___cudaRegisterFatBinary(const __fatBinC_Wrapper_t*);
void** __wrap___cudaRegisterFatBinary(const __fatBinC_Wrapper_t* code) {
  if (code->version != FATBINC_LINK_VERSION) return __real___cudaRegisterFatBinary(code);
  return last_linked_module = __real___cudaRegisterFatBinary(to_register(code));
}

void __real___cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*, dim3*, int*);
void __wrap___cudaRegisterFunction(void** module, const char* stub, char* kernel, const char* name, int threads,
                                   uint3* thread, uint3* block, dim3* block_size, dim3* grid_size, int* warp_size) {
  (module == last_linked_module ? found.linked_kernels : found.unlinked_kernels) = true;
  __real___cudaRegisterFunction(module, stub, kernel, name, threads, thread, block, block_size, grid_size, warp_size);
}
}
