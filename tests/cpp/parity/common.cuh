// The programs here know nothing of warpslab. Each is linked with and without the drop-in, and the
// two have to print the same results.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "../require.h"

constexpr size_t kMiB = size_t{1} << 20, kGiB = size_t{1} << 30;

// The mark tells a result from what a tool prints.
inline void result(const char* name, long long value) {
  printf("= %s %lld\n", name, value);
  fflush(stdout);
}

// CUDA's heap has to be told what ours grows to by itself.
inline void size_the_heap() {
  if (const char* bytes = getenv("HEAP_BYTES")) CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, atoll(bytes)));
}

template <class T>
T read(const T& symbol) {
  T value;
  CUDA(cudaGetLastError());
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaMemcpyFromSymbol(&value, symbol, sizeof value));
  return value;
}

inline size_t free_bytes() {
  size_t free, total;
  CUDA(cudaMemGetInfo(&free, &total));
  return free;
}

// Runs the case that the argument names, or lists them.
inline int run_case(int argc, char** argv, const std::map<std::string, void (*)()>& cases) {
  if (argc > 1) cases.at(argv[1])();
  for (auto& entry : cases) {
    if (argc == 1) puts(entry.first.c_str());
  }
  return 0;
}
