# Sets JAX_SPLAT_BUILDS_CUDA and, if that is true, all that enable_language(CUDA) needs.
# cuda_choice.py decides.

set(JAX_SPLAT_CUDA "" CACHE STRING
    "Build the CUDA module: AUTO, ON or OFF. Empty means the environment's value, or else AUTO.")

execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONSAFEPATH
          "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_LIST_DIR}/cuda_choice.py"
          "JAX_SPLAT_CUDA=${JAX_SPLAT_CUDA}"
          "CMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER}"
          "CMAKE_CUDA_ARCHITECTURES=${CMAKE_CUDA_ARCHITECTURES}"
          "CMAKE_CUDA_HOST_COMPILER=${CMAKE_CUDA_HOST_COMPILER}"
          "CMAKE_CUDA_FLAGS=${CMAKE_CUDA_FLAGS}"
  OUTPUT_VARIABLE cuda_choice ERROR_VARIABLE cuda_problem RESULT_VARIABLE cuda_status)
if(NOT cuda_status EQUAL 0)
  message(FATAL_ERROR "${cuda_problem}")
endif()

string(JSON cuda_skipped GET "${cuda_choice}" skipped)
if(cuda_skipped)
  message(STATUS "jax-splat: no CUDA module, since ${cuda_skipped}")
  set(JAX_SPLAT_BUILDS_CUDA FALSE)
  return()
endif()

set(JAX_SPLAT_BUILDS_CUDA TRUE)
string(JSON CMAKE_CUDA_COMPILER GET "${cuda_choice}" compiler)
string(JSON CMAKE_CUDA_ARCHITECTURES GET "${cuda_choice}" architectures)
string(JSON cuda_libraries GET "${cuda_choice}" libraries)
if(cuda_libraries)
  # Unlike a -L flag, this also reaches CMake's own compiler checks, and may hold spaces.
  set(ENV{LIBRARY_PATH} "${cuda_libraries}:$ENV{LIBRARY_PATH}")
  link_directories("${cuda_libraries}")
endif()
# So that the module loads where there is no toolkit, and beside the runtime that JAX brings.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
message(STATUS "jax-splat: CUDA module for ${CMAKE_CUDA_ARCHITECTURES}, by ${CMAKE_CUDA_COMPILER}")
