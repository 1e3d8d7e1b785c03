nanobind_add_module(_jax_splat_cuda NOMINSIZE STABLE_ABI
  module.cc device.cu project.cu project_backward.cu project_tangent.cu bin.cu split.cu sort.cu
  blend.cu blend_backward.cu blend_tangent.cu weights.cu additive_backward.cu window.cu adam.cu)
target_link_libraries(_jax_splat_cuda PRIVATE binding)
target_include_directories(_jax_splat_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

# An octal escape, since CMake would split the definition at a semicolon.
string(REPLACE ";" "\\073" architectures "${CMAKE_CUDA_ARCHITECTURES}")
set_source_files_properties(module.cc PROPERTIES
  COMPILE_DEFINITIONS "SPLAT_ARCHITECTURES=\"${architectures}\"")

# A static runtime lets the module load where there is no driver.
set_target_properties(_jax_splat_cuda PROPERTIES
  CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)

# Division and square roots become single instructions, still within two float32 steps.
target_compile_options(_jax_splat_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-ftz=true;-prec-div=false;-prec-sqrt=false;--threads=0>")

install(TARGETS _jax_splat_cuda LIBRARY DESTINATION .)
