# A static library with CUDA_RESOLVE_DEVICE_SYMBOLS has had its device link, and CMake hides it from
# those of its users. They would link warpslab's device code a second time, and the two links would
# collide. Shown the library, nvlink leaves out what is linked already.

function(_warpslab_show_resolved_libraries directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      get_property(resolved TARGET ${target} PROPERTY CUDA_RESOLVE_DEVICE_SYMBOLS)
      if(resolved)
        set_property(TARGET ${target} APPEND PROPERTY
          INTERFACE_LINK_OPTIONS "$<BUILD_INTERFACE:$<DEVICE_LINK:$<TARGET_FILE:${target}>>>")
      endif()
    endif()
  endforeach()
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _warpslab_show_resolved_libraries("${child}")
  endforeach()
endfunction()

get_property(_warpslab_deferred GLOBAL PROPERTY _warpslab_deferred)
if(NOT _warpslab_deferred AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
  set_property(GLOBAL PROPERTY _warpslab_deferred TRUE)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}"
    CALL _warpslab_show_resolved_libraries "${CMAKE_SOURCE_DIR}")
endif()
unset(_warpslab_deferred)
