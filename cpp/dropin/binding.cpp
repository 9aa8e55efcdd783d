// Gives this binary's module a heap in each context where it runs.
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>

#include "dropin.h"

namespace warpslab_internal {
namespace {

// What the module's default heap was set to, in one context.
struct Binding {
  uint64_t handle = 0, epoch = 0;
  bool settled = false;
};

struct Bindings {
  std::mutex mutex;
  std::map<uint64_t, Binding> by_context;
};

// A number that the process never reuses, even after a reset; 0 if the context is not live.
// Null stands for the current context.
uint64_t id_of(CUcontext context) {
  unsigned long long id = 0;
  return DRIVER(cuCtxGetId)(context, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

// Null for the current context. To ask about the legacy stream would end captures on other streams.
CUcontext context_of(cudaStream_t stream) {
  CUcontext context = nullptr;
  bool is_default = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  return !is_default && DRIVER(cuStreamGetCtx)(stream, &context) == CUDA_SUCCESS ? context : nullptr;
}

template <class Calls>
void inside(CUcontext context, Calls calls) {
  if (context && DRIVER(cuCtxPushCurrent)(context)) return;
  calls();
  if (context) DRIVER(cuCtxPopCurrent)(&context);
}

// Sets the default heap, unless the program has chosen one.
cudaError_t bind_on(cudaStream_t stream, Binding& binding) {
  const void* symbol = this_binary().key;
  uint64_t handle = 0;
  void* variable = nullptr;
  size_t heap_size = 0;
  cudaError_t error = with_room([&] { return cudaGetSymbolAddress(&variable, symbol); });
  if (!error) error = cudaMemcpyFromSymbolAsync(&handle, symbol, sizeof handle, 0, cudaMemcpyDeviceToHost, stream);
  if (!error) error = cudaStreamSynchronize(stream);
  if (!error) error = __real_cudaDeviceGetLimit(&heap_size, cudaLimitMallocHeapSize);
  if (error) return error;
  if (handle && handle != binding.handle) {
    binding.settled = true;
    return cudaSuccess;
  }

  // A green context runs the modules of its primary context.
  CUcontext owner = nullptr;
  DRIVER(cuPointerGetAttribute)(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, reinterpret_cast<CUdeviceptr>(variable));
  if (!owner) DRIVER(cuCtxGetCurrent)(&owner);
  bool settled = warpslab_internal_heap_for(symbol, owner, heap_size, &handle);
  error = cudaMemcpyToSymbolAsync(symbol, &handle, sizeof handle, 0, cudaMemcpyHostToDevice, stream);
  if (!error) error = cudaStreamSynchronize(stream);
  if (!error) binding.handle = handle, binding.settled = settled;
  return error;
}

// Uses a stream of its own, so that it waits for no kernel.
void bind_heap(Binding& binding) {
  cudaStream_t stream;
  cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (!error) {
    error = bind_on(stream, binding);
    cudaStreamDestroy(stream);
  }
  if (!error) return;
  binding.settled = error != cudaErrorMemoryAllocation;
  // Beside a library that has had a device link of its own, ours may have made no module.
  if (error == cudaErrorInvalidSymbol && this_binary().facts & kCallsCudasHeap) return;
  fprintf(stderr, "warpslab: no heap could be bound, so a kernel that calls malloc will stop: %s\n",
          cudaGetErrorString(error));
}

// Works in the current context. False if the next launch should try again.
bool prepare(uint64_t context, uint64_t epoch) {
  static Bindings* const bindings = new Bindings;
  std::lock_guard<std::mutex> lock(bindings->mutex);
  Binding& binding = bindings->by_context[context];
  if (binding.settled && binding.epoch == epoch) return true;

  // This lifts the ban on allocating while a stream captures a graph.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  if (registered().stands_aside) {
    enlarge_cudas_heap();
    binding.settled = true;
  } else {
    bind_heap(binding);
  }
  binding.epoch = epoch;
  cudaThreadExchangeStreamCaptureMode(&mode);
  return binding.settled;
}

void tell_once_of_cudas_heap() {
  // Relaxed: it guards nothing but the message.
  static std::atomic<bool> told{false};
  bool all = !registered().linked_kernels && registered().unlinked_kernels;
  if (!(all || this_binary().facts & kCallsCudasHeap) || told.load(std::memory_order_relaxed)) return;
  if (!told.exchange(true, std::memory_order_relaxed)) warpslab_internal_tell_of_cudas_heap(this_binary().key, all);
}

}  // namespace

// If CUDA cannot start, the wrapped call says so.
void prepare_context_of(cudaStream_t stream) {
  tell_once_of_cudas_heap();
  if (!registered().linked_kernels) return;

  CUcontext context = context_of(stream);
  // compute-sanitizer would report a question about a context that is not live.
  uint64_t id = context || !(this_binary().facts & kUnderSanitizer) ? id_of(context) : 0;
  // Asking for a limit has the runtime start its context.
  size_t unused;
  if (!id && !context && !__real_cudaDeviceGetLimit(&unused, cudaLimitStackSize)) id = id_of(nullptr);
  if (!id) return;

  thread_local uint64_t last_id = 0, last_epoch = 0;
  uint64_t epoch = warpslab_internal_launching();
  if (id != last_id || epoch != last_epoch) {
    last_epoch = epoch, last_id = 0;
    inside(context, [&] { ignoring_errors([&] { last_id = prepare(id, epoch) ? id : 0; }); });
  }
  // After the heap, which has first call on the card. A library with no hooks may have set the limit.
  if (this_binary().facts & kNeedsStack && !registered().stands_aside) {
    inside(context, warpslab_internal_keep_stack_share);
  }
}

}  // namespace warpslab_internal
