// The workloads that the yardstick lacks. The adapters, arguments and output are the yardstick's,
// and a workload that is not named here is passed on to it, so one program runs them all.
//
//   nvcc -O3 -std=c++17 -arch=sm_90 -DADAPTER='"/path/to/my_heap.cuh"' main.cu
//   ./a.out LABEL WORKLOAD SIZE WARM_ROUNDS HEAP_MIB
//
// A workload here may print several points. The size column then holds whatever it varies, and the
// fault counts are those of one point.

#define main yardstick_main
#include "../yardstick/harness.cu"
#undef main

#include <map>

#include "graph.cuh"
#include "limits.cuh"
#include "service.cuh"
#include "strings.cuh"
#include "sweeps.cuh"
#include "tape.cuh"
#ifdef HEAP_IS_HOSTED
#include "inlined.cuh"
#endif

int main(int argc, char** argv) {
  using namespace bench;
  const std::map<std::string, void (*)(u32 size)> workloads = {
      {"crowded", crowded},       {"fill_sizes", fill_sizes},     {"registers", registers},
      {"size_sweep", size_sweep}, {"thread_sweep", thread_sweep}, {"heap_sweep", heap_sweep},
      {"reuse", reuse},           {"tape", tape::run},            {"graph", graph::run},
      {"strings", strings::run},
#ifdef HEAP_IS_HOSTED
      {"inlined", inlined},
#endif
  };
  if (argc != 6) return fprintf(stderr, "arguments: LABEL WORKLOAD SIZE WARM_ROUNDS HEAP_MIB\n"), 1;
  heap_bytes = size_t(atoi(argv[5])) << 20;
  row_prefix = std::string(argv[1]) + "," + argv[2] + "," + argv[3];
  if (service::run(argv[2], atoi(argv[3]))) return 0;
  auto workload = workloads.find(argv[2]);
  if (workload == workloads.end()) return yardstick_main(argc, argv);

  label = argv[1];
  warm_rounds = atoi(argv[4]);
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);  // keep code loading out of the cold round
  must(cudaFree(nullptr));
  heap_init(heap_bytes);
  spin<<<1, 1>>>(50'000'000);  // let the clocks rise
  workload->second(atoi(argv[3]));
  return 0;
}
