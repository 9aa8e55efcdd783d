# Takes warpslab from the source folder WARPSLAB_SOURCE, or from the file WARPSLAB_ARCHIVE.
cmake_minimum_required(VERSION 3.24)
project(takes_warpslab LANGUAGES CXX CUDA)

if(WARPSLAB_SOURCE)
  add_subdirectory("${WARPSLAB_SOURCE}" warpslab)
else()
  include(FetchContent)
  FetchContent_Declare(warpslab URL "${WARPSLAB_ARCHIVE}")
  FetchContent_MakeAvailable(warpslab)
endif()

if(NOT EXISTS "${warpslab_PTX}")
  message(FATAL_ERROR "warpslab_PTX names no file")
endif()

add_executable(tape ../../../examples/cuda/tape.cu)
target_link_libraries(tape PRIVATE warpslab::dropin)

add_executable(collatz ../../../examples/cuda/collatz.cu)
target_link_libraries(collatz PRIVATE warpslab::warpslab)
