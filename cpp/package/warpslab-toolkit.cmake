# Compares the project's CUDA toolkit with the one that built these libraries. A project that links
# only warpslab::host may use any. So a target that cannot work gets a dependency that does not exist,
# and CMake prints that name only if the target is linked.

function(_warpslab_check_toolkit built)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" used "${CMAKE_CUDA_COMPILER_VERSION}")
  string(REGEX MATCH "^[0-9]+" built_major "${built}")
  string(REGEX MATCH "^[0-9]+" used_major "${used}")
  set(mismatch "warpslab::was_built_for_CUDA_${built}_but_this_project_uses_CUDA_${used}")
  if(used VERSION_LESS built)
    set_property(TARGET warpslab::warpslab APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${mismatch}")
  elseif(NOT used_major EQUAL built_major)
    # The hooks name the functions of one major version's runtime.
    set_property(TARGET warpslab::dropin APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${mismatch}")
  endif()

  if(CMAKE_CUDA_ARCHITECTURES STREQUAL "52")
    message(WARNING "warpslab needs sm_75 or later, and nvcc ${used} defaults to sm_52: set CMAKE_CUDA_ARCHITECTURES")
  endif()
endfunction()

if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  _warpslab_check_toolkit(@CUDA_RELEASE@)
endif()
