# find_package(warpslab) gives three targets:
#
#   warpslab::dropin    serves device malloc, free, new and delete, with no change to the source
#   warpslab::warpslab  the explicit C and C++ interfaces, on the host and in kernels
#   warpslab::host      the host's C interface alone, for programs that link warpslab_PTX themselves

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(warpslab_FOUND FALSE)
  set(warpslab_NOT_FOUND_MESSAGE "warpslab needs CMake 3.18 or later")
  return()
endif()

get_filename_component(_warpslab_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(warpslab_PTX "${_warpslab_prefix}/share/warpslab/warpslab.ptx")

if(NOT TARGET warpslab::host)
  add_library(warpslab::host SHARED IMPORTED)
  set_target_properties(warpslab::host PROPERTIES
    IMPORTED_LOCATION "${_warpslab_prefix}/lib/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_warpslab_prefix}/include")

  # CUDA_SEPARABLE_COMPILATION on a static library makes CMake run the device linker for its users.
  add_library(warpslab::warpslab STATIC IMPORTED)
  set_target_properties(warpslab::warpslab PROPERTIES
    IMPORTED_LOCATION "${_warpslab_prefix}/lib/libwarpslab_device.a"
    IMPORTED_LINK_INTERFACE_LANGUAGES CUDA
    CUDA_SEPARABLE_COMPILATION ON
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-rdc=true>"
    INTERFACE_LINK_LIBRARIES warpslab::host)

  string(REPLACE " " "$<COMMA>" _warpslab_hooks "@WRAP_FLAGS@")
  add_library(warpslab::dropin STATIC IMPORTED)
  set_target_properties(warpslab::dropin PROPERTIES
    IMPORTED_LOCATION "${_warpslab_prefix}/lib/libwarpslab_dropin.a"
    IMPORTED_LINK_INTERFACE_LANGUAGES CUDA
    INTERFACE_LINK_OPTIONS "$<HOST_LINK:LINKER:${_warpslab_hooks}>"
    INTERFACE_LINK_LIBRARIES warpslab::warpslab)

  include("${CMAKE_CURRENT_LIST_DIR}/warpslab-toolkit.cmake")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/warpslab-resolved-libraries.cmake")

unset(_warpslab_hooks)
unset(_warpslab_prefix)
