// Whether two declarations, from different languages, mean the same to a caller.
#pragma once

#include <cstddef>
#include <type_traits>

// One side may not say what a pointer points to.
template <class T>
constexpr bool is_untyped = std::is_void_v<T> || std::is_same_v<T, unsigned char>;

template <class A, class B>
constexpr bool same_type() {
  if constexpr (std::is_enum_v<A>) {
    return same_type<std::underlying_type_t<A>, B>();
  } else if constexpr (std::is_enum_v<B>) {
    return same_type<B, A>();
  } else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using ToA = std::remove_cv_t<std::remove_pointer_t<A>>;
    using ToB = std::remove_cv_t<std::remove_pointer_t<B>>;
    // Each language has its own struct, and SAME_FIELD compares those.
    constexpr bool are_structs = std::is_class_v<ToA> && std::is_class_v<ToB>;
    return is_untyped<ToA> || is_untyped<ToB> || are_structs || same_type<ToA, ToB>();
  } else {
    return std::is_same_v<A, B>;
  }
}

template <class ResultA, class... A, class ResultB, class... B>
constexpr bool same_function(ResultA (*)(A...), ResultB (*)(B...)) {
  if constexpr (sizeof...(A) == sizeof...(B)) return same_type<ResultA, ResultB>() && (same_type<A, B>() && ...);
  return false;
}

#define SAME_FUNCTION(a, b) static_assert(same_function(&a, &b), #a " differs from " #b)
#define SAME_VALUE(a, b) static_assert(static_cast<long long>(a) == static_cast<long long>(b), #a " differs from " #b)
#define SAME_FIELD(a, b, field)                                                                      \
  static_assert(offsetof(a, field) == offsetof(b, field) && sizeof(a::field) == sizeof(b::field), \
                #a "::" #field " differs from " #b)
