// What header_check.rs states our declarations in.
#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

using c_void = void;
using c_char = char;
using c_int = int;
using c_uint = unsigned;
using u8 = uint8_t;
using u64 = uint64_t;
using usize = size_t;
using Handle = void *;
using Callback = void (*)(void *);

// Whether a parameter that we declare as Ours is passed as the header's is.
template <class Ours, class Theirs>
constexpr bool passes_as() {
  using namespace std;
  if constexpr (is_pointer_v<Ours> && is_pointer_v<Theirs>) {
    using OurTarget = remove_cv_t<remove_pointer_t<Ours>>;
    using TheirTarget = remove_cv_t<remove_pointer_t<Theirs>>;
    // Untyped memory takes any pointer, and a handle points to a struct that the header hides.
    if constexpr (is_void_v<TheirTarget>) return true;
    else if constexpr (is_void_v<OurTarget>) return is_class_v<TheirTarget>;
    // The linker's option values are numbers in an array of pointers.
    else if constexpr (is_same_v<TheirTarget, void *> && is_same_v<OurTarget, usize>) return true;
    else return passes_as<OurTarget, TheirTarget>();
  } else if constexpr (is_integral_v<Ours> && is_enum_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else if constexpr (is_integral_v<Ours> && is_integral_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && is_signed_v<Ours> == is_signed_v<Theirs>;
  } else {
    return is_same_v<Ours, Theirs>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool is_declared_as(void (*)(Ours...), CUresult (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs)) return (passes_as<Ours, Theirs>() && ...);
  else return false;
}
