// Chunks that outlive their kernel, recursion through virtual calls, and a heap that has to grow.
// With an argument it ends with cudaDeviceReset.
#include "common.cuh"

constexpr unsigned kThreads = 2048;
__device__ unsigned long long total;
__device__ unsigned* arrays[kThreads];

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned length_of(unsigned owner) { return 1 + owner * 16; }

__global__ void make_arrays() {
  unsigned id = thread_number();
  arrays[id] = new unsigned[length_of(id)];
  arrays[id][length_of(id) - 1] = id * id;
}

__global__ void sum_and_delete_arrays() {
  unsigned id = kThreads - 1 - thread_number();
  atomicAdd(&total, arrays[id][length_of(id) - 1]);
  delete[] arrays[id];
}

struct Term {
  __device__ virtual ~Term() {}
  __device__ virtual unsigned value() const { return 1; }
};

struct Sum : Term {
  Term *left, *right;
  __device__ Sum(Term* left, Term* right) : left(left), right(right) {}
  __device__ ~Sum() { delete left, delete right; }
  __device__ unsigned value() const override { return left->value() + right->value(); }
};

__device__ __noinline__ Term* fibonacci(unsigned n) {
  return n < 2 ? new Term : new Sum(fibonacci(n - 1), fibonacci(n - 2));
}

__global__ void evaluate() {
  Term* term = fibonacci(threadIdx.x % 6);
  atomicAdd(&total, term->value());
  delete term;
}

__global__ void make_last() { arrays[0] = new unsigned; }
__global__ void delete_last() { delete arrays[0]; }

int main(int argc, char**) {
  CUDA(cudaFree(nullptr));
  size_the_heap();
  static struct Owner {
    bool owns = false;
    ~Owner() {
      if (owns) delete_last<<<1, 1>>>(), cudaDeviceSynchronize();
    }
  } owner;

  make_arrays<<<kThreads / 256, 256>>>();
  sum_and_delete_arrays<<<kThreads / 256, 256>>>();
  result("arrays", read(total));
  evaluate<<<2, 64>>>();
  result("terms", read(total));
  if (argc > 1) return cudaDeviceReset();
  make_last<<<1, 1>>>();
  owner.owns = true;
  return cudaDeviceSynchronize();
}
