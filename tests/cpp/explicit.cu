// warpslab.hpp on the GPU, in a program that also links the drop-in.
#include <cuda.h>

#include <cstring>
#include <string>
#include <utility>
#include <warpslab.hpp>

#include "require.h"
#include "unhooked.h"

constexpr unsigned kThreads = 1024;
constexpr uint64_t kMiB = 1 << 20;

struct alignas(512) Aligned {
  char byte;
};
__device__ void* volatile sink;

__global__ void leak_by_malloc() { sink = malloc(64); }

__global__ void leak_on(warpslab::heap_ref heap, size_t count) {
  warpslab::allocator<Aligned> rebound{warpslab::allocator<char>(heap)};
  if (reinterpret_cast<uintptr_t>(rebound.allocate(count)) % alignof(Aligned)) __trap();
}

__global__ void use_every_call() {
  auto heap = warpslab::heap_ref::default_heap();
  auto* zeros = static_cast<int*>(heap.calloc(10, sizeof(int)));
  if (zeros[9]) __trap();
  zeros[3] = threadIdx.x;
  auto* grown = static_cast<int*>(heap.realloc(zeros, 5000));
  if (grown[3] != threadIdx.x || heap.usable_size(grown) < 5000) __trap();
  free(grown);
}

void the_program_may_choose_the_dropins_heap() {
  {
    warpslab::heap own(64 * kMiB);
    own.make_default();
    leak_by_malloc<<<1, kThreads>>>();
    use_every_call<<<1, kThreads>>>();
    own.synchronize();
    REQUIRE(own.statistics().live_chunks == kThreads);
    warpslab_heap* automatic;
    REQUIRE(warpslab_dropin_heap(0, &automatic) == WARPSLAB_INVALID_ARGUMENT);
  }
  CUDA(cudaDeviceReset());
}

void the_dropins_heap_can_be_inspected() {
  leak_by_malloc<<<1, kThreads>>>();
  warpslab_heap* heap;
  warpslab_statistics statistics{sizeof statistics};
  REQUIRE(warpslab_dropin_heap(0, &heap) == WARPSLAB_OK);
  warpslab_destroy(heap);  // It is not ours to destroy, so this does nothing.
  REQUIRE(warpslab_get_statistics(heap, &statistics) == WARPSLAB_OK);
  REQUIRE(statistics.live_bytes == 64 * kThreads);
}

void a_driver_module_can_be_bound() {
  CUfunction function;
  CUmodule module;
  CUDA(cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(leak_by_malloc)));
  CUDA(cuFuncGetModule(&module, function));
  warpslab::heap heap(kMiB);
  // No kernel here recurses, but that cannot be told from a module's handle.
  REQUIRE(real_stack_limit() < 1024 + WARPSLAB_STACK_BYTES);
  REQUIRE(warpslab_bind_module(heap.get(), module) == WARPSLAB_OK);
  REQUIRE(real_stack_limit() >= 1024 + WARPSLAB_STACK_BYTES);
  leak_by_malloc<<<1, 5>>>();
  REQUIRE(heap.statistics().live_chunks == 5);
}

void reset_and_trim_leave_another_heap_alone() {
  warpslab::heap first, other(8 * kMiB);
  leak_on<<<1, kThreads>>>(other.ref(), 1);
  leak_on<<<1, kThreads>>>(first.ref(), 1024);
  warpslab::heap moved = std::move(first);
  moved.synchronize();
  REQUIRE(moved.statistics().live_bytes == 512 * kMiB);
  moved.reset_async(nullptr);
  REQUIRE(moved.trim() > 256 * kMiB);
  REQUIRE(moved.statistics().live_chunks == 0 && other.statistics().live_chunks == kThreads);
}

void a_module_of_another_version_is_refused() {
  warpslab::heap heap(kMiB);
  for (std::string version : {"1", "99"}) {
    std::string ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .const .u64 warpslab_default_heap;\n";
    if (version != "1") ptx += ".weak .const .u32 warpslab_layout_version = " + version + ";\n";
    CUmodule module;
    CUDA(cuModuleLoadData(&module, ptx.c_str()));
    REQUIRE(warpslab_bind_module(heap.get(), module) == WARPSLAB_INVALID_ARGUMENT);
    REQUIRE(strstr(warpslab_last_error(), ("layout version " + version + ",").c_str()));
  }
}

__global__ void take_into(warpslab::heap_ref heap, void** chunk) { *chunk = heap.malloc(4096); }

// The manual offers a fixed heap for these.
void a_fixed_heap_has_ipc_handles_and_resets_in_a_conditional_graph() {
  warpslab::options options;
  options.limit_bytes = 64 * kMiB, options.flags = WARPSLAB_FIXED;
  warpslab::heap heap(options);
  void** chunk;
  cudaIpcMemHandle_t shared;
  CUDA(cudaMallocHost(&chunk, sizeof *chunk));
  take_into<<<1, 1>>>(heap.ref(), chunk);
  heap.synchronize();
  CUDA(cudaIpcGetMemHandle(&shared, *chunk));

  cudaGraph_t graph, body;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaStream_t stream;
  cudaGraphNodeParams branch{cudaGraphNodeTypeConditional};
  branch.conditional.type = cudaGraphCondTypeIf, branch.conditional.size = 1;
  CUDA(cudaGraphCreate(&graph, 0));
  CUDA(cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  CUDA(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &branch));
  CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA(cudaStreamBeginCaptureToGraph(stream, branch.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                     cudaStreamCaptureModeGlobal));
  heap.reset_async(stream);
  CUDA(cudaStreamEndCapture(stream, &body));
  CUDA(cudaGraphInstantiate(&executable, graph));
  REQUIRE(heap.statistics().live_chunks == 1);
  CUDA(cudaGraphLaunch(executable, stream));
  REQUIRE(heap.statistics().live_chunks == 0);
}

template <class Body>
warpslab::error thrown_by(Body body) {
  try {
    body();
  } catch (const warpslab::error& error) {
    return error;
  }
  REQUIRE(!"nothing was thrown");
  abort();
}

// It ends with a faulted context, so it comes last.
void failures_are_thrown() {
  REQUIRE(thrown_by([] { warpslab::heap heap(uint64_t{1} << 40); }).status() == WARPSLAB_OUT_OF_MEMORY);
  warpslab::heap small(kMiB);
  leak_on<<<1, kThreads>>>(small.ref(), 16);
  warpslab::error error = thrown_by([&] { small.synchronize(); });
  puts(error.what());
  REQUIRE(error.status() == WARPSLAB_EXHAUSTED && error.cuda_code() != 0);
  REQUIRE(small.report(WARPSLAB_REPORT_EXHAUSTION).find("ran out") != std::string::npos);
}

int main() {
  the_program_may_choose_the_dropins_heap();
  the_dropins_heap_can_be_inspected();
  a_driver_module_can_be_bound();
  reset_and_trim_leave_another_heap_alone();
  a_module_of_another_version_is_refused();
  a_fixed_heap_has_ipc_handles_and_resets_in_a_conditional_graph();
  failures_are_thrown();
}
