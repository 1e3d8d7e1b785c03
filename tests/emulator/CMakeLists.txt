# The CUDA kernels, compiled for the host, so that their logic can be tested with no GPU.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

nanobind_add_module(_jax_splat_emulator NOMINSIZE STABLE_ABI module.cc fibers.cc ${kernels})
target_link_libraries(_jax_splat_emulator PRIVATE binding)
target_include_directories(_jax_splat_emulator BEFORE PRIVATE include)
# A fortified _longjmp refuses to jump between stacks. Forced inlining would take minutes to compile.
target_compile_options(_jax_splat_emulator PRIVATE -O1 -U_FORTIFY_SOURCE -Dalways_inline=unused)

install(TARGETS _jax_splat_emulator LIBRARY DESTINATION .)
