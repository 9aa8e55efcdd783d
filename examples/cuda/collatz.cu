// The explicit C++ interface: each thread keeps a Collatz sequence, whose length nobody knows in
// advance, in a vector of its own. A second kernel adds the sequences up and frees them.
//
//   nvcc -arch=native -rdc=true collatz.cu $(pkg-config --cflags --libs warpslab)

#include <cstdio>
#include <warpslab.hpp>

constexpr unsigned kThreads = 1 << 18, kBlock = 256;

template <class T, class Allocator = warpslab::allocator<T>>
class Vector {
 public:
  __device__ explicit Vector(Allocator allocator) : allocator_(allocator) {}
  Vector(const Vector&) = delete;
  __device__ ~Vector() { allocator_.deallocate(items_, capacity_); }

  __device__ void push_back(T item) {
    if (size_ == capacity_) {
      size_t capacity = capacity_ ? 2 * capacity_ : 4;
      T* items = allocator_.allocate(capacity);
      for (size_t i = 0; i < size_; ++i) items[i] = items_[i];
      allocator_.deallocate(items_, capacity_);
      items_ = items;
      capacity_ = capacity;
    }
    items_[size_++] = item;
  }
  __device__ const T* begin() const { return items_; }
  __device__ const T* end() const { return items_ + size_; }

 private:
  Allocator allocator_;
  T* items_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

using Number = unsigned long long;
using Sequence = Vector<Number>;

__host__ __device__ Number next(Number n) { return n % 2 ? 3 * n + 1 : n / 2; }

__device__ Sequence* sequences[kThreads];
__managed__ Number total;

__global__ void record(warpslab::heap_ref heap) {
  unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  auto* sequence = new (warpslab::allocator<Sequence>(heap).allocate(1)) Sequence(heap);
  for (Number n = thread + 1; n != 1; n = next(n)) sequence->push_back(n);
  sequences[thread] = sequence;
}

__global__ void add_and_free(warpslab::heap_ref heap) {
  Sequence* sequence = sequences[blockIdx.x * blockDim.x + threadIdx.x];
  Number sum = 0;
  for (Number n : *sequence) sum += n;
  atomicAdd(&total, sum);
  sequence->~Sequence();
  heap.free(sequence);
}

int main() try {
  warpslab::heap heap;  // It grows as the kernels need.

  record<<<kThreads / kBlock, kBlock>>>(heap.ref());
  heap.synchronize();  // If the heap ran out, this throws and says what size to try.
  printf("recorded: %s\n", heap.report().c_str());

  add_and_free<<<kThreads / kBlock, kBlock>>>(heap.ref());
  heap.synchronize();
  heap.trim();
  printf("freed:    %s\n", heap.report().c_str());

  Number expected = 0;
  for (Number first = 1; first <= kThreads; ++first) {
    for (Number n = first; n != 1; n = next(n)) expected += n;
  }
  bool right = total == expected && heap.statistics().live_chunks == 0;
  puts(right ? "the sum matches the CPU's, and nothing is live" : "wrong sum, or a leak");
  return !right;
} catch (const warpslab::error& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
