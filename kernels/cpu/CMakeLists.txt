# For the library that nanobind adds, whose many small files read the same headers.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
nanobind_add_module(_jax_splat_cpu NOMINSIZE STABLE_ABI
  module.cc device.cc project.cc project_tangent.cc bin.cc sort.cc blend.cc
  window.cc adam.cc)
set(CMAKE_UNITY_BUILD OFF)
set_target_properties(_jax_splat_cpu PROPERTIES UNITY_BUILD OFF)
target_link_libraries(_jax_splat_cpu PRIVATE binding)

# Blending is compiled once per vector width, and the width is chosen at run time.
function(add_blend_width lanes)
  add_library(blend_${lanes} OBJECT blend_patch.cc tangent_patch.cc weights_patch.cc additive.cc)
  target_compile_definitions(blend_${lanes} PRIVATE SPLAT_LANES=${lanes})
  target_compile_options(blend_${lanes} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(_jax_splat_cpu PRIVATE blend_${lanes})
endfunction()

add_blend_width(4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_blend_width(8 -mavx2 -mfma)
  add_blend_width(16 -mavx2 -mfma -mavx512f -mavx512dq)
  target_compile_definitions(_jax_splat_cpu PRIVATE SPLAT_X86_WIDTHS)
endif()

# Top-level, or the source folder would shadow it when Python starts in the repository.
install(TARGETS _jax_splat_cpu LIBRARY DESTINATION .)
