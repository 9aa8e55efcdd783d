// warpslab for CUDA C++: a heap that the host owns, a view of it for kernels, and an allocator.
// It needs C++14 and nvcc -rdc=true. The C headers say more about each call.
#ifndef WARPSLAB_HPP
#define WARPSLAB_HPP

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "warpslab_host.h"
#include "warpslab_vector.hpp"

// Private: fails if the binary that holds this variable has device code of another layout version.
extern "C" warpslab_status warpslab_internal_check_binary(const void* default_heap);

namespace warpslab {

/// What every failed host call throws.
class error : public std::runtime_error {
 public:
  error(warpslab_status status, int cuda_code, const std::string& message)
      : std::runtime_error(message), status_(status), cuda_code_(cuda_code) {}

  warpslab_status status() const noexcept { return status_; }
  /// CUDA's own code for the failure, or 0 if CUDA is not what failed.
  int cuda_code() const noexcept { return cuda_code_; }

 private:
  warpslab_status status_;
  int cuda_code_;
};

namespace detail {

inline void check(warpslab_status status) {
  if (status != WARPSLAB_OK) throw error(status, warpslab_last_cuda_code(), warpslab_last_error());
}

inline void check_runtime(cudaError_t code) {
  if (code != cudaSuccess) throw error(WARPSLAB_CUDA_ERROR, code, cudaGetErrorString(code));
}

inline cudaStream_t explicit_stream(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (!stream) return cudaStreamPerThread;
#endif
  return stream;
}

// nvcc lets host code take a device variable's address only through a reference.
inline const void* address_of(const warpslab_heap_ref& variable) { return &variable; }

}  // namespace detail

/// A kernel's view of a heap: pass it by value. A request that cannot be met gives null.
class heap_ref {
 public:
  /// A view with no memory.
  heap_ref() = default;
  __host__ __device__ constexpr explicit heap_ref(warpslab_heap_ref raw) : raw_(raw) {}
  __host__ __device__ constexpr warpslab_heap_ref raw() const { return raw_; }

#ifdef __CUDACC__
  /// The module's default heap: the drop-in's, or the one given to heap::make_default.
  __device__ static heap_ref default_heap() { return heap_ref(warpslab_default_heap); }

  __device__ void* malloc(size_t size) const { return warpslab_heap_malloc(raw_, size); }
  __device__ void free(void* chunk) const { warpslab_heap_free(raw_, chunk); }
  __device__ void* calloc(size_t count, size_t size) const { return warpslab_heap_calloc(raw_, count, size); }
  __device__ void* realloc(void* chunk, size_t size) const { return warpslab_heap_realloc(raw_, chunk, size); }
  __device__ void* aligned_alloc(size_t alignment, size_t size) const {
    return warpslab_heap_aligned_alloc(raw_, alignment, size);
  }
  __device__ size_t usable_size(const void* chunk) const { return warpslab_heap_usable_size(raw_, chunk); }
#endif

  __host__ __device__ friend constexpr bool operator==(heap_ref a, heap_ref b) { return a.raw_ == b.raw_; }
  __host__ __device__ friend constexpr bool operator!=(heap_ref a, heap_ref b) { return a.raw_ != b.raw_; }

 private:
  warpslab_heap_ref raw_ = 0;
};

/// A standard allocator for containers in device code.
template <class T>
class allocator {
 public:
  using value_type = T;

  __host__ __device__ constexpr allocator(heap_ref heap) : heap_(heap) {}
  template <class U>
  __host__ __device__ constexpr allocator(const allocator<U>& other) : heap_(other.heap()) {}

  __host__ __device__ constexpr heap_ref heap() const { return heap_; }

#ifdef __CUDACC__
  /// Containers do not check for null and kernels cannot throw, so a failure stops the kernel.
  /// heap::synchronize then throws the reason. A count of 0 gives null.
  __device__ T* allocate(size_t count) const {
    if (count == 0) return nullptr;
    size_t size = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    void* chunk = alignof(T) <= 16 ? heap_.malloc(size) : heap_.aligned_alloc(alignof(T), size);
    if (!chunk) __trap();
    return static_cast<T*>(chunk);
  }
  __device__ void deallocate(T* chunk, size_t) const { heap_.free(chunk); }
#endif

  template <class U>
  __host__ __device__ constexpr bool operator==(const allocator<U>& other) const { return heap_ == other.heap(); }
  template <class U>
  __host__ __device__ constexpr bool operator!=(const allocator<U>& other) const { return heap_ != other.heap(); }

 private:
  heap_ref heap_;
};

/// What heap::gather gives: row i is the values from offsets()[i] up to offsets()[i + 1]. It can be
/// moved but not copied, and its destructor waits for the GPU.
template <class T>
class column {
 public:
  size_t rows() const noexcept { return rows_; }
  size_t value_count() const noexcept { return warpslab_column_value_count(column_.get()); }

  /// On the device. Work on the gather's stream can use them at once, and other work after wait().
  int64_t* offsets() const noexcept { return warpslab_column_offsets(column_.get()); }
  T* values() const noexcept { return static_cast<T*>(warpslab_column_values(column_.get())); }

  void wait() const { detail::check(warpslab_column_read(column_.get(), nullptr, nullptr)); }

  std::vector<int64_t> offsets_to_host() const {
    std::vector<int64_t> copy(rows_ + 1);
    detail::check(warpslab_column_read(column_.get(), copy.data(), nullptr));
    return copy;
  }

  std::vector<T> values_to_host() const {
    std::vector<T> copy(value_count());
    detail::check(warpslab_column_read(column_.get(), nullptr, copy.data()));
    return copy;
  }

 private:
  friend class heap;
  column(warpslab_column* made, size_t rows) : column_(made, warpslab_column_destroy), rows_(rows) {}

  std::unique_ptr<warpslab_column, void (*)(warpslab_column*)> column_;
  size_t rows_;
};

/// warpslab_options, set to the defaults and to the CUDA runtime's current device.
struct options : warpslab_options {
  options() : warpslab_options() {
    struct_bytes = sizeof(warpslab_options);
    // Where CUDA cannot start, making the heap says why.
    if (cudaGetDevice(&device) != cudaSuccess) device = 0;
  }
};

/// Owns a heap. It can be moved but not copied, and its destructor frees every chunk.
class heap {
 public:
  explicit heap(const options& settings = options()) : device_(settings.device) {
    warpslab_heap* made;
    detail::check(warpslab_create(&settings, &made));
    heap_.reset(made);
  }

  /// A heap that grows up to a limit.
  explicit heap(uint64_t limit_bytes) : heap(with_limit(limit_bytes)) {}

  heap_ref ref() const noexcept { return heap_ref(warpslab_ref(get())); }
  /// The handle for the C interface, which this object still owns.
  warpslab_heap* get() const noexcept { return heap_.get(); }

#ifdef __CUDACC__
  /// Makes this the heap behind warpslab_malloc and heap_ref::default_heap, on the heap's device.
  /// It throws if the kernels were built with a release that lays heaps out differently.
  /// Hidden, because each shared library has a default heap of its own.
  __attribute__((visibility("hidden"))) void make_default() const {
    detail::check(warpslab_internal_check_binary(detail::address_of(warpslab_default_heap)));
    int current;
    warpslab_heap_ref raw = ref().raw();
    detail::check_runtime(cudaGetDevice(&current));
    detail::check_runtime(cudaSetDevice(device_));
    cudaError_t code = cudaMemcpyToSymbol(warpslab_default_heap, &raw, sizeof raw);
    if (code == cudaSuccess) code = cudaDeviceSynchronize();
    cudaSetDevice(current);
    detail::check_runtime(code);
  }
#endif

  /// Waits for the GPU, and throws if a kernel faulted. If the heap had run out, the error says so.
  void synchronize() const { detail::check(warpslab_synchronize(get())); }

  /// Gives unused memory back to the driver, and returns how many bytes that was.
  uint64_t trim() {
    uint64_t released;
    detail::check(warpslab_trim(get(), &released));
    return released;
  }

  /// Queues the freeing of every chunk.
  void reset_async(cudaStream_t stream) { detail::check(warpslab_reset_async(get(), detail::explicit_stream(stream))); }

  /// Copies an array of lists on the device into one column, and frees their chunks. It waits for the
  /// stream's earlier work, and returns with the copy queued. If it throws, the lists are unchanged.
  template <class T>
  column<T> gather(warpslab_list* lists, size_t rows, cudaStream_t stream = nullptr) const {
    warpslab_column* made;
    detail::check(warpslab_gather(get(), lists, rows, detail::type_of<T>::value, detail::explicit_stream(stream), &made));
    return column<T>(made, rows);
  }

  /// Queues the freeing of the lists' chunks, as after a failed gather.
  void free_lists(warpslab_list* lists, size_t rows, cudaStream_t stream = nullptr) const {
    detail::check(warpslab_free_lists(get(), lists, rows, detail::explicit_stream(stream)));
  }

  warpslab_statistics statistics() const {
    warpslab_statistics statistics{};
    statistics.struct_bytes = sizeof statistics;
    detail::check(warpslab_get_statistics(get(), &statistics));
    return statistics;
  }

  /// One of the WARPSLAB_REPORT_ kinds.
  std::string report(int32_t kind = WARPSLAB_REPORT_SUMMARY) const {
    char* text;
    detail::check(warpslab_report(get(), kind, &text));
    return std::unique_ptr<char, void (*)(char*)>(text, warpslab_free_report).get();
  }

 private:
  static options with_limit(uint64_t limit_bytes) {
    options settings;
    settings.limit_bytes = limit_bytes;
    return settings;
  }

  std::unique_ptr<warpslab_heap, void (*)(warpslab_heap*)> heap_{nullptr, warpslab_destroy};
  int device_;
};

}  // namespace warpslab

#endif
