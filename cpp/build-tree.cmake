# Builds the installable tree in BINARY/tree. That happens while CMake configures, since the targets'
# link flags come from the libraries, and again only when a source or a setting has changed.
# It uses the checked-in PTX, and writes only to the build folder and Cargo's cache.

function(_warpslab_build_tree source binary)
  set(settings)
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
    get_filename_component(toolkit "${CMAKE_CUDA_COMPILER}/../.." ABSOLUTE)
    list(APPEND settings "WARPSLAB_CUDA=${toolkit}")
  endif()

  # These defaults yield to the environment.
  string(REGEX MATCHALL "[0-9]+" archs "${CMAKE_CUDA_ARCHITECTURES}")
  list(FILTER archs EXCLUDE REGEX "^([1-6].|7[0-4])$")
  list(REMOVE_DUPLICATES archs)
  list(JOIN archs " " WARPSLAB_ARCHS)
  set(WARPSLAB_PTX checked-in)
  set(WARPSLAB_TOOLS "${binary}/tools")
  set(CARGO_TARGET_DIR "${binary}/target")
  foreach(name WARPSLAB_ARCHS WARPSLAB_PTX WARPSLAB_TOOLS CARGO_TARGET_DIR)
    if(DEFINED ENV{${name}})
      set(${name} "$ENV{${name}}")
    endif()
    list(APPEND settings "${name}=${${name}}")
  endforeach()

  set(inputs "${source}/Cargo.toml" "${source}/Cargo.lock" "${source}/build.rs")
  foreach(folder cpp gpu-kernels/src host include ptx ptx-builder/src scripts/lib)
    file(GLOB_RECURSE files "${source}/${folder}/*")
    list(APPEND inputs ${files})
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
  set(state "${settings};${CMAKE_CUDA_COMPILER_VERSION}")
  foreach(input IN LISTS inputs)
    file(SHA256 "${input}" digest)
    string(SHA256 state "${state}${digest}")
  endforeach()
  if(EXISTS "${binary}/tree/built-${state}")
    return()
  endif()

  message(STATUS "Building warpslab, which takes a few minutes")
  file(REMOVE_RECURSE "${binary}/tree")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env ${settings} "${source}/scripts/run" cpp/build-tree.sh "${binary}/tree"
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(FATAL_ERROR "warpslab could not be built:\n${log}")
  endif()
  file(TOUCH "${binary}/tree/built-${state}")
endfunction()
