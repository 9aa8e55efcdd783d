// Reverse-mode differentiation, as a compiler would generate it: each thread records its steps on
// a tape that it grows with malloc, and never checks for null. The program knows nothing of warpslab.
//
//   nvcc -arch=native -rdc=true tape.cu                                        crashes: CUDA's heap has 8 MiB
//   nvcc -arch=native -rdc=true tape.cu $(pkg-config --libs warpslab-dropin)   gives the right answers

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kThreads = 32768, kSteps = 100;

__host__ __device__ double start(int thread) { return 0.5 + double(thread) / kThreads; }
__host__ __device__ double step(double x) { return x + 0.01 * sin(x); }
__host__ __device__ double step_derivative(double x) { return 1 + 0.01 * cos(x); }

__device__ double* tapes[kThreads];
__device__ double gradients[kThreads];

__global__ void forward() {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int capacity = 1;
  auto* tape = static_cast<double*>(malloc(sizeof(double)));
  double x = start(thread);
  for (int length = 0; length < kSteps; ++length) {
    if (length == capacity) {
      capacity *= 2;
      auto* larger = static_cast<double*>(malloc(capacity * sizeof(double)));
      for (int i = 0; i < length; ++i) larger[i] = tape[i];
      free(tape);
      tape = larger;
    }
    tape[length] = x;
    x = step(x);
  }
  tapes[thread] = tape;
}

__global__ void backward() {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  double gradient = 1;
  for (int i = kSteps - 1; i >= 0; --i) gradient *= step_derivative(tapes[thread][i]);
  gradients[thread] = gradient;
  free(tapes[thread]);
}

int main() {
  forward<<<kThreads / 1024, 1024>>>();
  backward<<<kThreads / 1024, 1024>>>();
  std::vector<double> results(kThreads);
  cudaError_t error = cudaGetLastError();
  if (!error) error = cudaMemcpyFromSymbol(results.data(), gradients, sizeof gradients);
  if (error) {
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
    return 1;
  }

  for (int thread = 0; thread < kThreads; ++thread) {
    double x = start(thread), expected = 1;
    for (int i = 0; i < kSteps; ++i, x = step(x)) expected *= step_derivative(x);
    if (!(std::fabs(results[thread] - expected) <= 1e-9 * expected)) {
      fprintf(stderr, "gradient %d is %g, not %g\n", thread, results[thread], expected);
      return 1;
    }
  }
  printf("all %d gradients match the CPU's\n", kThreads);
}
