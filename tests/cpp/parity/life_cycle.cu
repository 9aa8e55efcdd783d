// Contexts, graphs, limits and the end of the process.
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../unhooked.h"
#include "common.cuh"

__global__ void idle() {}
__global__ void take(volatile int* served) { *served = malloc(64) != nullptr; }

// Where `take` reports, from any context.
int* report_word() {
  int* word;
  CUDA(cudaHostAlloc(&word, 2 * sizeof *word, cudaHostAllocPortable));
  word[0] = word[1] = 0;
  return word;
}

void report(const char* name, int* served, cudaStream_t stream = nullptr) {
  CUDA(cudaGetLastError());
  CUDA(cudaStreamSynchronize(stream));
  result(name, *served);
  *served = 0;
}

cudaStream_t stream_of_a_new_context() {
  CUcontext context;
  cudaStream_t stream;
  CUDA(cuCtxCreate(&context, nullptr, 0, 0));
  CUDA(cudaStreamCreate(&stream));
  CUDA(cuCtxPopCurrent(&context));
  return stream;
}

void other_contexts_stream() {
  int* served = report_word();
  idle<<<1, 1>>>();
  cudaStream_t stream = stream_of_a_new_context();
  take<<<1, 1, 0, stream>>>(served);
  report("runtime", served, stream);

  cudaKernel_t kernel;
  void* arguments[] = {&served};
  CUDA(cudaGetKernel(&kernel, take));
  stream = stream_of_a_new_context();
  CUDA(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  report("driver", served, stream);
}

void green_context() {
  int* served = report_word();
  CUdevResource all;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUstream stream;
  CUDA(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CUDA(cuDevResourceGenerateDesc(&description, &all, 1));
  CUDA(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CUDA(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  take<<<1, 1, 0, stream>>>(served);
  report("green", served, stream);
  CUDA(cuStreamDestroy(stream));
  CUDA(cuGreenCtxDestroy(green));
  take<<<1, 1>>>(served);
  report("primary", served);
}

// Only the call that adds the node is in the drop-in's sight.
void added_node() {
  int* served = report_word();
  void* arguments[] = {&served};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaGraphNodeParams launch{cudaGraphNodeTypeKernel};
  launch.kernel.func = reinterpret_cast<void*>(take), launch.kernel.kernelParams = arguments;
  launch.kernel.gridDim = launch.kernel.blockDim = {1, 1, 1};
  CUDA(cudaGraphCreate(&graph, 0));
  CUDA(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &launch));
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cuGraphLaunch(executable, nullptr));
  report("served", served);
}

void first_launch_in_the_drivers_capture() {
  int* served = report_word();
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamCreate(&stream));
  CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  take<<<1, 1, 0, stream>>>(served);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cudaGraphLaunch(executable, stream));
  report("served", served, stream);
}

void own_context_outlives_a_reset() {
  CUcontext own;
  CUDA(cuInit(0));
  CUDA(cuCtxCreate(&own, nullptr, 0, 0));
  int* served = report_word();
  take<<<1, 1>>>(served);
  report("before", served);
  CUDA(cudaSetDevice(0));
  take<<<1, 1>>>(served);
  report("primary", served);
  CUDA(cudaDeviceReset());
  CUDA(cuCtxSetCurrent(own));
  take<<<1, 1>>>(served);
  report("after", served);
}

// With its own context current, the program resets only the runtime's state in that one.
void reset_in_own_context() {
  CUcontext own;
  int* served = report_word();
  take<<<1, 1>>>(served);
  report("primary", served);
  CUDA(cuCtxCreate(&own, nullptr, 0, 0));
  take<<<1, 1>>>(served);
  report("own", served);
  CUDA(cudaDeviceReset());
  for (int round = 0; round < 2; ++round) {
    served = report_word();
    take<<<1, 1>>>(served);
    report("after", served);
    if (round == 0) CUDA(cuCtxPopCurrent(&own));
  }
}

// wait(flags) ends when flags[0] is set. After ten seconds it gives up, and sets flags[1].
const char kWaiter[] = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry wait(.param .b64 flags) {
  .reg .b64 address, now, end; .reg .b32 flag; .reg .pred done;
  ld.param.b64 address, [flags];
  mov.u64 end, %globaltimer; add.u64 end, end, 10000000000;
again:
  nanosleep.u32 100000;
  ld.volatile.u32 flag, [address]; setp.ne.u32 done, flag, 0; @done ret;
  mov.u64 now, %globaltimer; setp.ge.u64 done, now, end; @!done bra again;
  st.volatile.u32 [address+4], 1;
  ret;
})";

void start_waiter(int* flags) {
  CUmodule module;
  CUfunction wait;
  cudaStream_t stream;
  void* arguments[] = {&flags};
  CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA(cuModuleLoadData(&module, kWaiter));
  CUDA(cuModuleGetFunction(&wait, module, "wait"));
  CUDA(cuLaunchKernel(wait, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

__global__ void release(volatile int* flags) { *flags = 1; }

void first_launch_beside_a_librarys_kernel() {
  int* flags = report_word();
  cudaFuncAttributes loaded;
  CUDA(cudaFuncGetAttributes(&loaded, release));
  start_waiter(flags);
  release<<<1, 1>>>(flags);
  CUDA(cudaDeviceSynchronize());
  result("gave up", flags[1]);
}

void exit_beside_a_kernel() {
  int* served = report_word();
  take<<<1, 1>>>(served);
  report("served", served);
  start_waiter(served);
  alarm(6);
}

void forked_child_exits() {
  int* served = report_word();
  take<<<1, 1>>>(served);
  report("before", served);
  if (!fork()) alarm(6), exit(7);
  int status;
  wait(&status);
  result("child", status);
}

void limits_read_as_set() {
  int* served = report_word();
  size_t bytes;
  idle<<<1, 1>>>();
  result("default stack", real_stack_limit());
  for (cudaLimit limit : {cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize, cudaLimitStackSize}) {
    result("status", cudaDeviceSetLimit(limit, limit == cudaLimitStackSize ? 2304 : 64 * kMiB));
    CUDA(cudaDeviceGetLimit(&bytes, limit));
    result("limit", bytes);
  }
  take<<<1, 1>>>(served);
  report("served", served);
}

int main(int argc, char** argv) {
  return run_case(argc, argv,
                  {{"other-stream", other_contexts_stream},
                   {"green-context", green_context},
                   {"added-node", added_node},
                   {"drivers-capture", first_launch_in_the_drivers_capture},
                   {"own-context", own_context_outlives_a_reset},
                   {"reset-in-own-context", reset_in_own_context},
                   {"librarys-kernel", first_launch_beside_a_librarys_kernel},
                   {"exit", exit_beside_a_kernel},
                   {"fork", forked_child_exits},
                   {"limits", limits_read_as_set}});
}
