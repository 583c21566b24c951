# The test pattern, for the test elements and the tests.
pattern_header = custom_target(
  input: custom_target(
    input: 'pattern.cu',
    output: 'pattern.fatbin',
    depend_files: 'pattern_word.hpp',
    command: make_fatbin,
  ),
  output: 'pattern_fatbin.h',
  capture: true,
  command: [embed_fatbin, 'pattern_fatbin', '@INPUT@'],
)
generated += pattern_header

kernels_dep = declare_dependency(
  include_directories: project_include,
  dependencies: driver_dep,
  link_with: static_library(
    'cudaring-kernels',
    'cpu_pattern.cpp',
    'gpu_pattern.cpp',
    pattern_header,
    cpp_args: '-ftree-vectorize',
    dependencies: driver_dep,
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  ),
)
