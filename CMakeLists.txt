cmake_minimum_required(VERSION 3.24)
project(jax_splat LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
if(SKBUILD)
  # nanobind and its hash map are linked in, and their licences ask to go along.
  set(notices "${SKBUILD_METADATA_DIR}/licenses/nanobind")
  file(GLOB licence "${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE")
  install(FILES ${licence} "${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h"
          DESTINATION "${notices}" OPTIONAL)
endif()
if(NOT XLA_INCLUDE_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
    OUTPUT_VARIABLE jaxlib_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(XLA_INCLUDE_DIR "${jaxlib_dir}/include")
endif()

include_directories(kernels)
include_directories(SYSTEM "${XLA_INCLUDE_DIR}")
# Kernels view float buffers as small structs, and never read errno or floating-point flags.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-fno-strict-aliasing;-fno-math-errno;-fno-trapping-math>")

add_library(binding OBJECT
  kernels/binding/call.cc kernels/binding/operations.cc kernels/binding/table.cc
  kernels/binding/tangents.cc kernels/binding/training.cc kernels/binding/weights.cc)
# Reading the headers is most of the work of compiling these.
set_target_properties(binding PROPERTIES UNITY_BUILD ON)

add_subdirectory(kernels/cpu)

option(JAX_SPLAT_EMULATOR "For tests: also compile the CUDA kernels for the host" OFF)
if(JAX_SPLAT_EMULATOR)
  add_subdirectory(tests/emulator)
endif()

include(build_backend/choose_cuda.cmake)
if(JAX_SPLAT_BUILDS_CUDA)
  enable_language(CUDA)
  add_subdirectory(kernels/cuda)
endif()
