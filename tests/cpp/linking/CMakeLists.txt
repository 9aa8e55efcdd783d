# The ways in which a CMake project can hold its kernels in a library. Each gives a program in bin/.
cmake_minimum_required(VERSION 3.19)
project(library_shapes LANGUAGES CXX CUDA)
find_package(warpslab REQUIRED)

# shape(NAME TYPE [LIBRARY_LINKS SCOPE TARGET] [PROGRAM_LINKS TARGET] [PROPERTIES NAME VALUE...])
function(shape name type)
  cmake_parse_arguments(PARSE_ARGV 2 its "" "" "LIBRARY_LINKS;PROGRAM_LINKS;PROPERTIES")
  add_library(${name}-kernels ${type} module.cu)
  target_compile_definitions(${name}-kernels PRIVATE MODULE=first)
  target_link_libraries(${name}-kernels ${its_LIBRARY_LINKS})
  if(its_PROPERTIES)
    set_target_properties(${name}-kernels PROPERTIES ${its_PROPERTIES})
  endif()
  add_executable(${name} linked.cpp)
  target_link_libraries(${name} PRIVATE ${name}-kernels ${its_PROGRAM_LINKS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
endfunction()

set(separable CUDA_SEPARABLE_COMPILATION ON)
set(resolved ${separable} CUDA_RESOLVE_DEVICE_SYMBOLS ON)

shape(static-private STATIC LIBRARY_LINKS PRIVATE warpslab::dropin)
shape(static-public STATIC LIBRARY_LINKS PUBLIC warpslab::dropin)
shape(static-separable STATIC PROGRAM_LINKS warpslab::dropin PROPERTIES ${separable})
shape(resolved-private STATIC LIBRARY_LINKS PRIVATE warpslab::dropin PROPERTIES ${resolved})
shape(resolved-public STATIC LIBRARY_LINKS PUBLIC warpslab::dropin PROPERTIES ${resolved})
shape(shared-private SHARED LIBRARY_LINKS PRIVATE warpslab::dropin)
shape(shared-public SHARED LIBRARY_LINKS PUBLIC warpslab::dropin)
shape(object OBJECT LIBRARY_LINKS PUBLIC warpslab::dropin)

# These kernels are bound to CUDA's heap before the program's link sees them.
shape(unserved-whole STATIC PROGRAM_LINKS warpslab::dropin)
shape(unserved-resolved STATIC PROGRAM_LINKS warpslab::dropin PROPERTIES ${resolved})
