// Programs that know nothing of warpslab, to be linked with the drop-in. The argument names one.
// Most take far more than CUDA's own heap holds, so they pass only if the drop-in serves them.

#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "require.h"
#include "unhooked.h"

constexpr unsigned kBlocks = 64, kThreads = 1024, kAll = kBlocks * kThreads;
constexpr size_t kGiB = size_t{1} << 30;

struct alignas(256) Aligned {
  unsigned owner;
};
struct Chunks {
  unsigned *from_malloc, *from_new, *array;
  Aligned *aligned, *aligned_array;
  void* page;
};
__device__ Chunks chunks[kAll];
__device__ unsigned good_threads;

// In dropin_other_unit.cu.
__device__ void free_in_other_unit(void* chunk);

__global__ void __launch_bounds__(kThreads) take() {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  Chunks& mine = chunks[id];
  mine = {static_cast<unsigned*>(malloc(400)), new unsigned, new unsigned[5],
          new Aligned, new Aligned[3], __nv_aligned_device_malloc(24, 1024)};
  if (!mine.from_malloc || !mine.from_new || !mine.array || !mine.aligned || !mine.aligned_array || !mine.page) __trap();
  mine.from_malloc[99] = *mine.from_new = mine.array[4] = mine.aligned->owner = mine.aligned_array[2].owner = id;
}

__global__ void __launch_bounds__(kThreads) check_and_free() {
  unsigned id = kAll - 1 - (blockIdx.x * blockDim.x + threadIdx.x);
  Chunks theirs = chunks[id];
  bool intact = theirs.from_malloc[99] == id && *theirs.from_new == id && theirs.array[4] == id &&
                theirs.aligned->owner == id && theirs.aligned_array[2].owner == id;
  bool aligned = (uintptr_t(theirs.aligned) | uintptr_t(theirs.aligned_array)) % 256 == 0 &&
                 uintptr_t(theirs.page) % 1024 == 0;
  atomicAdd(&good_threads, intact && aligned);
  free_in_other_unit(theirs.from_malloc);
  delete theirs.from_new;
  delete[] theirs.array;
  delete theirs.aligned;
  delete[] theirs.aligned_array;
  free(theirs.page);
  free(nullptr);
}

// Completes a round whose `take` has been launched in some way.
void finish() {
  unsigned good = 0;
  CUDA(cudaGetLastError());
  CUDA(cudaMemcpyToSymbol(good_threads, &good, sizeof good));
  CUDA(cudaDeviceSynchronize());
  check_and_free<<<kBlocks, kThreads>>>();
  CUDA(cudaMemcpyFromSymbol(&good, good_threads, sizeof good));
  REQUIRE(good == kAll);
}

void round_trip() {
  take<<<kBlocks, kThreads>>>();
  finish();
}

void launch_graph(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cudaGraphLaunch(executable, nullptr));
  finish();
}

void captured() {
  cudaStream_t stream;
  cudaGraph_t graph;
  CUDA(cudaStreamCreate(&stream));
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  take<<<kBlocks, kThreads, 0, stream>>>();
  CUDA(cudaStreamEndCapture(stream, &graph));
  launch_graph(graph);
}

void graph_node() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaKernelNodeParams launch{reinterpret_cast<void*>(take), kBlocks, kThreads};
  CUDA(cudaGraphCreate(&graph, 0));
  CUDA(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  launch_graph(graph);
}

void extended_launch() {
  cudaLaunchConfig_t config{kBlocks, kThreads};
  CUDA(cudaStreamCreateWithFlags(&config.stream, cudaStreamNonBlocking));
  CUDA(cudaLaunchKernelEx(&config, take));
  finish();
}

void driver_launch() {
  CUfunction function;
  CUDA(cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(take)));
  CUDA(cuLaunchKernel(function, kBlocks, 1, 1, kThreads, 1, 1, 0, nullptr, nullptr, nullptr));
  finish();
}

void after_resets(void (*reset)()) {
  for (int round = 0; round < 3; ++round) {
    CUDA(cudaSetDevice(0));
    round_trip();
    reset();
  }
}

void every_device() {
  int count;
  CUDA(cudaGetDeviceCount(&count));
  while (count--) {
    CUDA(cudaSetDevice(count));
    round_trip();
  }
}

__device__ void* volatile last_chunk;
__global__ void take_one(size_t bytes) {
  if (!(last_chunk = malloc(bytes))) __trap();
}

void racing_first_launches() {
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i) threads.emplace_back([] { take_one<<<1, 1, 0, cudaStreamPerThread>>>(16 << 20); });
  for (auto& thread : threads) thread.join();
  CUDA(cudaDeviceSynchronize());
}

__global__ void take_late(size_t bytes) {
  for (int i = 0; i < 300; ++i) __nanosleep(1000000);
  if (!(last_chunk = malloc(bytes))) __trap();
}

// The heap has to grow while this thread is inside the driver, as at a library's first call.
void growth_while_a_module_loads() {
  CUmodule module;
  CUfunction function;
  take_late<<<1, 1>>>(64 << 20);
  CUDA(cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }"));
  CUDA(cuModuleGetFunction(&function, module, "idle"));
  CUDA(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  CUDA(cudaDeviceSynchronize());
}

constexpr unsigned kValues = 70;
__device__ volatile unsigned numbers[kValues];

// Keeps many values in registers across the calls.
__global__ void hold_values() {
  unsigned values[kValues];
#pragma unroll
  for (unsigned i = 0; i < kValues; ++i) numbers[i] = 1000 + i, values[i] = numbers[i];
  void *plain = malloc(16 + threadIdx.x), *aligned = __nv_aligned_device_malloc(24, 64);
  last_chunk = plain, last_chunk = aligned;
  free(plain);
  free(aligned);
#pragma unroll
  for (unsigned i = 0; i < kValues; ++i) {
    if (values[i] != 1000 + i) __trap();
  }
}

struct Tree {
  Tree *left, *right;
};

__device__ __noinline__ Tree* plant(int depth) {
  if (!depth) return nullptr;
  Tree *left = plant(depth - 1), *right = plant(depth > 3 ? 0 : depth - 1);
  return new Tree{left, right};
}

__device__ __noinline__ unsigned fell(Tree* tree) {
  unsigned nodes = tree ? 1 + fell(tree->left) + fell(tree->right) : 0;
  delete tree;
  return nodes;
}

__global__ void plant_and_fell(int depth) {
  Tree* tree = plant(depth);
  __syncthreads();
  if (fell(tree) != depth + 4) __trap();
}

// CUDA cannot size a recursive kernel's stack. These fill most of it before they call malloc.
void recurse(int depth) {
  plant_and_fell<<<kBlocks, kThreads>>>(depth);
  CUDA(cudaDeviceSynchronize());
}

void own_stack_limit() {
  size_t bytes;
  CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  recurse(150);
  CUDA(cudaDeviceGetLimit(&bytes, cudaLimitStackSize));
  REQUIRE(bytes == 4096);
}

// As a library that does not link the drop-in would, before and after the first launch.
void stack_limit_set_out_of_sight() {
  size_t bytes;
  CUDA(cudaFree(nullptr));
  for (size_t limit : {2048, 4096}) {
    CUDA(UNHOOKED(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, limit));
    recurse(limit * 150 / 4096);
    recurse(limit * 150 / 4096);
    CUDA(cudaDeviceGetLimit(&bytes, cudaLimitStackSize));
    REQUIRE(bytes == limit && real_stack_limit() == limit + 1280);
  }
}

void own_context() {
  CUcontext context;
  take_one<<<1, 1>>>(16);
  CUDA(cudaDeviceSynchronize());
  CUDA(cuCtxCreate(&context, nullptr, 0, 0));
  round_trip();
  recurse(35);
}

void small_limit_does_not_shrink_the_heap() {
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 20));
  round_trip();
}

void limit_after_the_first_launch() {
  take_one<<<1, 1>>>(16);
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
}

__global__ void free_last() { free(last_chunk); }

// The object is older than the heap, so its destructor runs after the heap's exit handler.
void freed_by_a_destructor() {
  CUDA(cudaFree(nullptr));
  static const struct Owner {
    ~Owner() { free_last<<<1, 1>>>(); }
  } owner;
  take_one<<<1, 1>>>(4096);
  CUDA(cudaDeviceSynchronize());
}

__global__ void sleep_for_a_while() {
  for (int i = 0; i < 30000; ++i) __nanosleep(1000000);
}

void exit_while_running() {
  sleep_for_a_while<<<1, 1>>>();
  CUDA(cudaGetLastError());
  alarm(8);
}

void large_limit_is_taken_once() {
  size_t before, after, total;
  CUDA(cudaMemGetInfo(&before, &total));
  size_t limit = std::min(before / 4, 8 * kGiB);
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, limit));
  round_trip();
  CUDA(cudaMemGetInfo(&after, &total));
  printf("limit %zu MiB, taken %lld MiB\n", limit >> 20, (long long)(before - after) >> 20);
  REQUIRE(after + limit / 2 < before && before < after + limit * 3 / 2);
}

const struct BeforeMain {
  BeforeMain() {
    if (getenv("LAUNCH_BEFORE_MAIN")) round_trip();
  }
} before_main;

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> programs{
      {"plain", round_trip},
      {"launch-call", [] { CUDA(cudaLaunchKernel(take, kBlocks, kThreads, nullptr)), finish(); }},
      {"cooperative", [] { CUDA(cudaLaunchCooperativeKernel(take, kBlocks / 2, kThreads / 2, nullptr)), CUDA(cudaDeviceSynchronize()); }},
      {"extended-launch", extended_launch},
      {"captured", captured},
      {"graph-node", graph_node},
      {"driver-launch", driver_launch},
      {"device-reset", [] { after_resets([] { CUDA(cudaDeviceReset()); }); }},
      {"driver-reset", [] { after_resets([] { CUDA(cuDevicePrimaryCtxReset(0)); }); }},
      {"unseen-reset", [] { after_resets([] { CUDA(UNHOOKED(cuDevicePrimaryCtxReset)(0)); }); }},
      {"own-context", own_context},
      {"every-device", every_device},
      {"racing-first-launches", racing_first_launches},
      {"growth-while-a-module-loads", growth_while_a_module_loads},
      {"callers-registers", [] { hold_values<<<kBlocks, 256>>>(), CUDA(cudaDeviceSynchronize()); }},
      {"recursion", [] { recurse(35); }},
      {"own-stack-limit", own_stack_limit},
      {"unseen-stack-limit", stack_limit_set_out_of_sight},
      {"late-limit", limit_after_the_first_launch},
      {"freed-by-a-destructor", freed_by_a_destructor},
      {"exit-while-running", exit_while_running},
      {"small-limit", small_limit_does_not_shrink_the_heap},
      {"large-limit", large_limit_is_taken_once},
      {"size-zero", [] { take_one<<<1, 1>>>(0), CUDA(cudaDeviceSynchronize()); }},
      {"leak", [] { take_one<<<1, 1>>>(4096), CUDA(cudaDeviceSynchronize()); }},
  };
  if (argc == 1) {
    for (auto& program : programs) puts(program.first.c_str());
    return 0;
  }
  REQUIRE(programs.count(argv[1]));
  programs.at(argv[1])();
}
