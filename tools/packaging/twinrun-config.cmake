# find_package(twinrun) gives twinrun::twinrun, the program; twinrun::recorder, the C ABI; and
# twinrun_PROTO_DIR. COMPONENTS libtorch adds twinrun::libtorch, built against your own LibTorch.
get_filename_component(_twinrun_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(twinrun_PROTO_DIR "${_twinrun_prefix}/share/twinrun/proto")

if(NOT TARGET twinrun::recorder)
  add_executable(twinrun::twinrun IMPORTED)
  set_target_properties(twinrun::twinrun PROPERTIES
    IMPORTED_LOCATION "${_twinrun_prefix}/bin/twinrun")
  add_library(twinrun::recorder SHARED IMPORTED)
  set_target_properties(twinrun::recorder PROPERTIES
    IMPORTED_LOCATION "${_twinrun_prefix}/lib/twinrun/libtwinrun_recorder.so"
    IMPORTED_NO_SONAME TRUE
    INTERFACE_INCLUDE_DIRECTORIES "${_twinrun_prefix}/include")
endif()

foreach(_twinrun_part IN LISTS twinrun_FIND_COMPONENTS)
  if(NOT _twinrun_part STREQUAL "libtorch")
    set(twinrun_FOUND FALSE)
    set(twinrun_NOT_FOUND_MESSAGE "twinrun has no component ${_twinrun_part}, only libtorch.")
  elseif(NOT TARGET twinrun::libtorch)
    add_subdirectory("${_twinrun_prefix}/lib/twinrun/src/recorder/libtorch"
      "${CMAKE_BINARY_DIR}/twinrun-libtorch" EXCLUDE_FROM_ALL)
  endif()
endforeach()
