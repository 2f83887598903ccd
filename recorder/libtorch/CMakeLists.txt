# Builds twinrun's LibTorch API against your own LibTorch. docs/frameworks.md shows how to use it.
cmake_minimum_required(VERSION 3.18)
project(twinrun_libtorch CXX)

if(NOT TARGET torch)
  find_package(Torch REQUIRED)
endif()

add_library(twinrun_libtorch STATIC
  audit.cc entries.cc journal.cc profile.cc replay.cc session.cc state.cc)
add_library(twinrun::libtorch ALIAS twinrun_libtorch)
if(TARGET torch_cuda)
  target_sources(twinrun_libtorch PRIVATE gpus_cuda.cc)
else()
  target_sources(twinrun_libtorch PRIVATE gpus_none.cc)
endif()
target_compile_features(twinrun_libtorch PRIVATE cxx_std_20)
target_include_directories(twinrun_libtorch PUBLIC include PRIVATE ../..)
target_link_libraries(twinrun_libtorch PUBLIC ${TORCH_LIBRARIES} ${CMAKE_DL_LIBS})
set_target_properties(twinrun_libtorch PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(twinrun-reference reference/main.cc reference/tasks.cc reference/training.cc)
  target_compile_features(twinrun-reference PRIVATE cxx_std_20)
  target_include_directories(twinrun-reference PRIVATE ../..)
  target_link_libraries(twinrun-reference PRIVATE twinrun::libtorch)
endif()
