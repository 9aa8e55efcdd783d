// Heaps in service: long kernels, lanes that drift apart, and chunks that die at random in other
// threads.
//
// A rate's `cold` is its first round and `warm` the median of its last three. `card_mib` is the
// memory that the process has taken from the card since just before heap_init.
#pragma once

namespace bench::service {

constexpr u32 kResident = 132 * 1024, kRounds = 12;
constexpr u64 kRoundNs = 100'000'000;

struct LogUniform {  // multiples of 8 in low..high, each doubling as likely as the next
  u32 low, high;
  __device__ u32 operator()(u32 id) const {
    return u32(low * exp2f((scramble(id) >> 8) * 0x1p-24f * log2f(float(high) / low))) & ~7u;
  }
  double mean() const { return low == high ? low : (high - low) / std::log(double(high) / low); }
};

__device__ u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// A chunk holds its size in its first word, and its address in its last and up to three between.
__device__ u32 stamp_stride(u32 words) { return words < 64 ? words : words / 4; }

__device__ u64* make(u32 bytes) {
  u64* chunk = (u64*)heap_malloc(bytes);
  if (!chunk) return atomicAdd(&faults.nulls, 1), nullptr;
  u32 words = bytes / 8;
  chunk[0] = words;
  for (u32 i = stamp_stride(words); i < words; i += stamp_stride(words)) chunk[i] = u64(chunk);
  chunk[words - 1] = u64(chunk);
  return chunk;
}

__device__ void drop(u64* chunk) {
  if (!chunk) return;
  u64 words = __ldcg(chunk);
  bool intact = words >= 2 && words <= 1 << 20 && __ldcg(chunk + words - 1) == u64(chunk);
  for (u32 i = stamp_stride(words); intact && i < words; i += stamp_stride(words)) intact = __ldcg(chunk + i) == u64(chunk);
  if (!intact) atomicAdd(&faults.corrupt, 1);
  heap_free(chunk);
}

__device__ u64 pairs;

__global__ void make_all(u32 count, u64** cells, LogUniform size) {
  if (thread_id() < count) cells[thread_id()] = make(size(thread_id()));
}

// Puts a new chunk in a random cell, and frees the one that was there.
__global__ void replace(u32 threads, u32 round, u64** cells, u32 count, LogUniform size) {
  if (thread_id() >= threads) return;
  u32 id = scramble(round * threads + thread_id()), done = 0;
  for (u64 end = nanoseconds() + kRoundNs; nanoseconds() < end; done++) {
    id = scramble(id + done + 1);
    u64* chunk = make(size(id));
    __threadfence();
    chunk = (u64*)atomicExch((u64*)&cells[scramble(~id) % count], u64(chunk));
    __threadfence();
    drop(chunk);
  }
  atomicAdd(&pairs, done);
}

// Temporaries. With `kept`, each thread keeps one of them for good, at a random moment.
__global__ void temporaries(u32 threads, u32 round, u64** kept, LogUniform size) {
  u32 id = scramble(round * threads + thread_id()), done = 0;
  u64 end = nanoseconds() + kRoundNs, moment = end - id % kRoundNs;
  bool keeps = kept && scramble(thread_id()) % kRounds == round;
  for (; nanoseconds() < end; done++) {
    id = scramble(id + done + 1);
    u64* chunk = make(size(id));
    if (keeps && nanoseconds() > moment) kept[thread_id()] = chunk, keeps = false;
    else drop(chunk);
  }
  atomicAdd(&pairs, done);
}

// One thread in each thread block keeps a chunk of each of 48 sizes: 6.3 MiB in all, up to 4096.
__global__ void ladder(u32, u32 high) {
  if (threadIdx.x) return;
  for (u32 bytes = 16; bytes <= high; bytes += bytes < 256 ? 16 : (1u << (31 - __clz(bytes))) / 8) make(bytes);
}

// Each thread searches `candidates` numbers and keeps about 24, in a list that doubles from 16 bytes.
// Its lanes therefore allocate at different moments, and should run on together afterwards.
__device__ u64 lanes_together;
__device__ bool is_hit(u32 candidate, u32 candidates) {
  return __umulhi(scramble(scramble(thread_id()) + candidate), candidates) < 24;
}
__global__ void collect(u32, u32 candidates, u32** lists) {
  u32 *list = nullptr, length = 0;
  for (u32 candidate = 0; candidate < candidates; candidate++) {
    if (candidate == candidates - 1) atomicAdd(&lanes_together, __popc(__activemask()));
    if (!is_hit(candidate, candidates)) continue;
    if (length == 0 || (length >= 4 && (length & (length - 1)) == 0)) {
      u32* longer = (u32*)heap_malloc(max(16u, 8 * length));
      if (!longer) {
        atomicAdd(&faults.nulls, 1);
        break;
      }
      for (u32 i = 0; i < length; i++) longer[i] = list[i];
      if (list) heap_free(list);
      list = longer;
    }
    list[length++] = candidate;
  }
  for (u32 i = 0; i < length; i++) {
    if (!is_hit(list[i], candidates)) atomicAdd(&faults.corrupt, 1);
  }
  lists[thread_id()] = list;
}
// The same search into 256 bytes that each thread already has. Counting and then filling costs two.
__global__ void collect_in_place(u32, u32 candidates, u32* lists) {
  u32 *list = lists + 64 * thread_id(), length = 0;
  for (u32 candidate = 0; candidate < candidates; candidate++) {
    if (is_hit(candidate, candidates)) list[length++ % 64] = candidate;
  }
}

void lists(u32 candidates, u32** cells) {
  std::vector<double> growing, in_place;
  u32* fixed = device_array<u32>(64 * kMany);
  repeat([&] {
    in_place.push_back(timed(collect_in_place, kMany, candidates, fixed));
    growing.push_back(timed(collect, kMany, candidates, cells));
    launch(free_all<1>, kMany, (char**)cells);
  });
  must(cudaFree(fixed));
  report("total_us", growing);
  report("one_pass_us", in_place);
  report("lanes_together", {double(read_symbol(lanes_together)) / kMany / growing.size()});
}

size_t card_free() {
  size_t bytes, total;
  must(cudaMemGetInfo(&bytes, &total));
  return bytes;
}

template <class Kernel, class... Args>
void rounds(Kernel kernel, u32 threads, Args... args) {
  std::vector<double> rates;
  for (u32 round = 0; round < kRounds; round++) {
    u64 before = read_symbol(pairs);
    double us = timed(kernel, threads, round, args...);
    if (round == 0 || round >= kRounds - 3) rates.push_back((read_symbol(pairs) - before) / us);
  }
  report("Mpairs_per_s", rates);
}

// Runs the workload, or gives false if it is not one of these.
bool run(const std::string& workload, u32 size) {
  const std::string names[] = {"aged", "aged_mixed", "buffers", "scratch", "lists", "light", "keepers"};
  if (!std::count(std::begin(names), std::end(names), workload)) return false;

  constexpr size_t kLiveBytes = 1 << 30;
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  u64** cells = device_array<u64*>(kLiveBytes / 16);
  size_t free_before = card_free();
  heap_init(heap_bytes);
  spin<<<1, 1>>>(50'000'000);  // let the clocks rise

  auto age = [&](u32 threads, LogUniform sizes) {
    u32 count = kLiveBytes / sizes.mean();
    launch(make_all, count, cells, sizes);
    rounds(replace, threads, cells, count, sizes);
  };
  if (workload == "aged") age(kResident, {size, size});
  else if (workload == "aged_mixed") age(kResident, {16, size});
  else if (workload == "buffers") age(256, {size / 16, size});
  else if (workload == "scratch") rounds(temporaries, kResident, (u64**)nullptr, LogUniform{16, size});
  else if (workload == "lists") lists(size, (u32**)cells);
  else if (workload == "light") report("total_us", {timed(ladder, 132 * kBlock, size)});
  else {
    // About 100 MiB survive the churn. Then 2 GiB of a new size must fit.
    rounds(temporaries, kResident, cells, LogUniform{16, size});
    report("next_phase_us", {timed(make_all, 2 * kLiveBytes / (2 * size), cells, LogUniform{2 * size, 2 * size})});
  }
  report("card_mib", {double(free_before - card_free()) / (1 << 20)});
  return true;
}

}  // namespace bench::service
