// Hooks on every call that can start a kernel, or hand one to code that can.
#include <atomic>

#include "dropin.h"

using warpslab_internal::prepare_context_of;

namespace {

// Until the program asks the runtime for a kernel's handle, its launches through the driver are of
// other modules. Relaxed: whatever brings a handle to another thread brings this too.
std::atomic<bool> gave_out_a_kernel{false};

void give_out_a_kernel() {
  gave_out_a_kernel.store(true, std::memory_order_relaxed);
  prepare_context_of(nullptr);
}

void prepare_for_driver(CUstream stream) {
  if (gave_out_a_kernel.load(std::memory_order_relaxed)) prepare_context_of(stream);
}

}  // namespace

#define LAUNCH_HOOKS(name)                                                                            \
  BOTH(HOOK, name, prepare_context_of(stream),                                                        \
       (const void* kernel, dim3 grid, dim3 block, void** args, size_t shared, cudaStream_t stream), \
       (kernel, grid, block, args, shared, stream))

#define NODE_HOOK(name, parameters, arguments) HOOK(name, prepare_context_of(nullptr), parameters, arguments)

extern "C" {

#if CUDART_VERSION >= 13000
LAUNCH_HOOKS(__cudaLaunchKernel)  // what <<<...>>> calls
#endif
LAUNCH_HOOKS(cudaLaunchKernel)
LAUNCH_HOOKS(cudaLaunchCooperativeKernel)
BOTH(HOOK, cudaLaunchKernelExC, prepare_context_of(config ? config->stream : nullptr),
     (const cudaLaunchConfig_t* config, const void* kernel, void** args), (config, kernel, args))

BOTH(HOOK, cudaStreamBeginCapture, prepare_context_of(stream), (cudaStream_t stream, cudaStreamCaptureMode mode),
     (stream, mode))
BOTH(HOOK, cudaStreamBeginCaptureToGraph, prepare_context_of(stream),
     (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* after, const cudaGraphEdgeData* edges,
      size_t count, cudaStreamCaptureMode mode),
     (stream, graph, after, edges, count, mode))
BOTH(HOOK, cudaGraphLaunch, prepare_context_of(stream), (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream))

NODE_HOOK(cudaGraphAddKernelNode,
          (cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
           const cudaKernelNodeParams* launch),
          (node, graph, after, count, launch))
#if CUDART_VERSION >= 13000
NODE_HOOK(cudaGraphAddNode,
          (cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, const cudaGraphEdgeData* edges,
           size_t count, cudaGraphNodeParams* params),
          (node, graph, after, edges, count, params))
#else
NODE_HOOK(cudaGraphAddNode,
          (cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
           cudaGraphNodeParams* params),
          (node, graph, after, count, params))
NODE_HOOK(cudaGraphAddNode_v2,
          (cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, const cudaGraphEdgeData* edges,
           size_t count, cudaGraphNodeParams* params),
          (node, graph, after, edges, count, params))
#endif
NODE_HOOK(cudaGraphKernelNodeSetParams, (cudaGraphNode_t node, const cudaKernelNodeParams* launch), (node, launch))
NODE_HOOK(cudaGraphNodeSetParams, (cudaGraphNode_t node, cudaGraphNodeParams* params), (node, params))
NODE_HOOK(cudaGraphExecKernelNodeSetParams,
          (cudaGraphExec_t graph, cudaGraphNode_t node, const cudaKernelNodeParams* launch), (graph, node, launch))
NODE_HOOK(cudaGraphExecNodeSetParams, (cudaGraphExec_t graph, cudaGraphNode_t node, cudaGraphNodeParams* params),
          (graph, node, params))

HOOK(cudaGetFuncBySymbol, give_out_a_kernel(), (cudaFunction_t* function, const void* kernel), (function, kernel))
HOOK(cudaGetKernel, give_out_a_kernel(), (cudaKernel_t* handle, const void* kernel), (handle, kernel))

BOTH(DRIVER_HOOK, cuLaunchKernel, prepare_for_driver(stream),
     (CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y, unsigned block_z,
      unsigned shared, CUstream stream, void** args, void** extra),
     (kernel, x, y, z, block_x, block_y, block_z, shared, stream, args, extra))
BOTH(DRIVER_HOOK, cuLaunchCooperativeKernel, prepare_for_driver(stream),
     (CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y, unsigned block_z,
      unsigned shared, CUstream stream, void** args),
     (kernel, x, y, z, block_x, block_y, block_z, shared, stream, args))
BOTH(DRIVER_HOOK, cuLaunchKernelEx, prepare_for_driver(config ? config->hStream : nullptr),
     (const CUlaunchConfig* config, CUfunction kernel, void** args, void** extra), (config, kernel, args, extra))
BOTH(DRIVER_HOOK, cuGraphLaunch, prepare_for_driver(stream), (CUgraphExec graph, CUstream stream), (graph, stream))
}
