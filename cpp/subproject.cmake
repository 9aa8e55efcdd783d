# For add_subdirectory and FetchContent: gives the whole project the targets of find_package(warpslab).
cmake_minimum_required(VERSION 3.18)

if(NOT TARGET warpslab::host)
  include("${CMAKE_CURRENT_LIST_DIR}/lib/cmake/warpslab/warpslab-config.cmake")
  set_target_properties(warpslab::host warpslab::warpslab warpslab::dropin PROPERTIES IMPORTED_GLOBAL TRUE)
  set(warpslab_PTX "${warpslab_PTX}" CACHE INTERNAL "The allocator as PTX")
endif()
