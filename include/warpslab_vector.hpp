// warpslab's containers for kernels. This needs no standard header, so NVRTC accepts it.
#ifndef WARPSLAB_VECTOR_HPP
#define WARPSLAB_VECTOR_HPP

#include "warpslab_list.h"

namespace warpslab {
namespace detail {

template <class T>
struct kind_of {
  static constexpr unsigned value = WARPSLAB_OPAQUE;
};

#define WARPSLAB_KIND(type, kind)           \
  template <>                               \
  struct kind_of<type> {                    \
    static constexpr unsigned value = kind; \
  };
#define WARPSLAB_INTEGER(type) WARPSLAB_KIND(signed type, WARPSLAB_SIGNED) WARPSLAB_KIND(unsigned type, WARPSLAB_UNSIGNED)
WARPSLAB_INTEGER(char)
WARPSLAB_INTEGER(short)
WARPSLAB_INTEGER(int)
WARPSLAB_INTEGER(long)
WARPSLAB_INTEGER(long long)
WARPSLAB_KIND(char, WARPSLAB_UNSIGNED)
WARPSLAB_KIND(float, WARPSLAB_FLOAT)
WARPSLAB_KIND(double, WARPSLAB_FLOAT)
#undef WARPSLAB_INTEGER
#undef WARPSLAB_KIND

template <class T>
struct type_of {
  static_assert(__is_trivially_copyable(T), "a list's elements are moved as bytes, so they must be trivially copyable");
  static_assert(sizeof(T) < 1 << 16, "a list's elements have at most 65535 bytes");
  static constexpr unsigned value = WARPSLAB_TYPE(kind_of<T>::value, sizeof(T));
};

}  // namespace detail

#ifdef __CUDACC__

/// A list that one thread builds. release() hands it over for heap::gather. It can be moved but not
/// copied, and its destructor frees what was not released. It grows fourfold up to 4 KiB, then twofold.
///
/// A call that cannot get memory changes no element, and marks the vector as failed. It then grows
/// no more, and gather reports it.
template <class T>
class vector {
 public:
  using value_type = T;

  /// Starts with 256 bytes, taken now, while the warp's lanes can still allocate together.
  static constexpr size_t first_capacity = (256 + sizeof(T) - 1) / sizeof(T);

  /// On the module's default heap.
  __device__ vector() : vector(on_heap(), warpslab_default_heap, first_capacity) {}

  /// On a warpslab_heap_ref. A capacity of 0 puts off the first chunk until it is needed.
  __device__ explicit vector(warpslab_heap_ref heap, size_t capacity = first_capacity) : vector(on_heap(), heap, capacity) {}

  /// On a warpslab::heap_ref.
  template <class Heap, class = decltype(Heap().raw())>
  __device__ explicit vector(Heap heap, size_t capacity = first_capacity) : vector(on_heap(), heap.raw(), capacity) {}

  /// Without these, vector<int>(8) would take 8 for a heap.
  vector(int) = delete;
  vector(int, size_t) = delete;

  __device__ vector(vector&& other) noexcept : heap_(other.heap_) { take(other); }
  __device__ vector& operator=(vector&& other) noexcept {
    if (this != &other) {
      free_chunk();
      heap_ = other.heap_;
      take(other);
    }
    return *this;
  }
  __device__ ~vector() { free_chunk(); }

  __device__ __forceinline__ bool push_back(T value) {
    if (__builtin_expect(end_ == limit_, 0) && !grow(1)) return false;
    *in_global(end_++) = value;
    return true;
  }

  /// The values must not lie in this vector.
  __device__ __forceinline__ bool append(const T* values, size_t count) {
    if (!make_room(count)) return false;
    for (size_t index = 0; index < count; ++index) *in_global(end_++) = values[index];
    return true;
  }

  __device__ __forceinline__ bool reserve(size_t count) { return count <= size() || make_room(count - size()); }

  /// New elements have unspecified values.
  __device__ __forceinline__ bool resize_for_overwrite(size_t count) {
    if (!reserve(count)) return false;
    // Gather would take an earlier list's mark in the first 8 bytes for a sign that this one is stale.
    for (size_t at = size() * sizeof(T); at < 8 && at < count * sizeof(T); ++at) reinterpret_cast<char*>(begin_)[at] = 0;
    end_ = begin_ + count;
    return true;
  }

  __device__ void pop_back() { --end_; }
  /// Also forgets a failure, since nothing is missing any more.
  __device__ void clear() {
    end_ = begin_;
    failed_ = false;
  }

  __device__ bool failed() const { return failed_; }
  __device__ bool empty() const { return end_ == begin_; }
  __device__ size_t size() const { return end_ - begin_; }
  __device__ size_t capacity() const { return limit_ - begin_; }

  __device__ T* data() { return begin_; }
  __device__ T* begin() { return begin_; }
  __device__ T* end() { return end_; }
  __device__ T& back() { return end_[-1]; }
  __device__ T& operator[](size_t index) { return begin_[index]; }
  __device__ const T* data() const { return begin_; }
  __device__ const T* begin() const { return begin_; }
  __device__ const T* end() const { return end_; }
  __device__ const T& back() const { return end_[-1]; }
  __device__ const T& operator[](size_t index) const { return begin_[index]; }

  /// Gives the elements and their chunk away, and leaves the vector empty.
  __device__ __forceinline__ __attribute__((warn_unused_result)) warpslab_list release() {
    warpslab_list list = {begin_, WARPSLAB_LIST_SHAPE(detail::type_of<T>::value, size())};
    if (failed_) list.shape |= WARPSLAB_LIST_FAILED;
    forget();
    return list;
  }

 private:
  struct on_heap {};

  // No heap has room for this many, and their bytes do not overflow.
  static constexpr size_t too_many = size_t(1) << 40;

  __device__ __forceinline__ vector(on_heap, warpslab_heap_ref heap, size_t capacity) : heap_(heap) {
    if (capacity == 0 || capacity >= too_many) return;
    begin_ = end_ = static_cast<T*>(warpslab_heap_malloc(heap, capacity * sizeof(T)));
    // If there was no room, nothing is missing yet: the first element asks again.
    limit_ = begin_ ? begin_ + capacity : nullptr;
  }

  /// Lets the compiler see that a store changes no local or shared memory.
  __device__ __forceinline__ static T* in_global(T* element) {
    __builtin_assume(__isGlobal(element));
    return element;
  }

  __device__ __forceinline__ bool make_room(size_t more) { return more <= size_t(limit_ - end_) || grow(more); }

  __device__ __forceinline__ bool grow(size_t more) {
    size_t count = size(), wanted = capacity() * (capacity() * sizeof(T) < 4096 ? 4 : 2);
    if (wanted < first_capacity) wanted = first_capacity;
    if (wanted < count + more) wanted = count + more;
    bool hopeless = failed_ || more >= too_many || wanted >= too_many;
    T* moved = hopeless ? nullptr : static_cast<T*>(warpslab_heap_realloc(heap_, begin_, wanted * sizeof(T)));
    failed_ = !moved;
    if (moved) {
      begin_ = moved;
      end_ = moved + count;
      limit_ = moved + wanted;
    }
    return moved;
  }

  __device__ __forceinline__ void free_chunk() {
    if (begin_) warpslab_heap_free(heap_, begin_);
  }

  __device__ void take(vector& other) {
    begin_ = other.begin_;
    end_ = other.end_;
    limit_ = other.limit_;
    failed_ = other.failed_;
    other.forget();
  }

  __device__ void forget() {
    begin_ = end_ = limit_ = nullptr;
    failed_ = false;
  }

  warpslab_heap_ref heap_;
  T* begin_ = nullptr;
  T* end_ = nullptr;
  T* limit_ = nullptr;
  bool failed_ = false;
};

/// A vector of UTF-8 bytes, with no terminator.
class string : public vector<char> {
 public:
  using vector<char>::vector;
  using vector<char>::append;

  __device__ __forceinline__ string& operator+=(char character) {
    push_back(character);
    return *this;
  }

  __device__ __forceinline__ string& operator+=(const char* terminated) {
    while (*terminated) push_back(*terminated++);
    return *this;
  }
};

#endif

}  // namespace warpslab

#endif
