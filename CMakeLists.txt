# For add_subdirectory and FetchContent: builds warpslab with the project's CUDA toolkit, and gives the
# targets of find_package(warpslab). It needs Rust. The archive of `./x dist` serves likewise, without.
cmake_minimum_required(VERSION 3.18)
project(warpslab LANGUAGES NONE)

include(cpp/build-tree.cmake)
_warpslab_build_tree("${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
add_subdirectory("${CMAKE_CURRENT_BINARY_DIR}/tree" "${CMAKE_CURRENT_BINARY_DIR}/targets")
