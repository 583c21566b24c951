# The preprocessing kernel and its CPU twin, which are part of the library.
preprocess_code = custom_target(
  input: 'preprocess.cu',
  output: 'preprocess_code.h',
  depend_files: ['job.hpp', 'tone_map.hpp'],
  command: compile_kernel,
)
generated += preprocess_code

preprocess_objects = static_library(
  'cudaring-preprocess',
  'cpu_preprocess.cpp',
  'gpu_preprocess.cpp',
  preprocess_code,
  include_directories: project_include,
  dependencies: driver_headers_dep,
  # The CPU path is many times slower unless its loops are vectorized, so that is asked for in any build.
  cpp_args: '-fno-trapping-math',
  override_options: ['optimization=3'],
  gnu_symbol_visibility: 'hidden',
  pic: true,
).extract_all_objects(recursive: false)
