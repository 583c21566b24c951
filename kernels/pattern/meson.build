# The test pattern, for the test elements and the tests.
pattern_code = custom_target(
  input: 'pattern.cu',
  output: 'pattern_code.h',
  depend_files: 'pattern_word.hpp',
  command: compile_kernel,
)
generated += pattern_code

kernels_dep = declare_dependency(
  include_directories: project_include,
  dependencies: driver_dep,
  link_with: static_library(
    'cudaring-kernels',
    'cpu_pattern.cpp',
    'gpu_pattern.cpp',
    pattern_code,
    override_options: ['optimization=3'],  # It touches every byte, so in any build.
    dependencies: driver_dep,
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  ),
)
