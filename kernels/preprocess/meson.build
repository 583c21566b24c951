# The preprocessing kernel and its CPU twin, which are part of the library.
if have_nvrtc
  preprocess_image = custom_target(
    input: 'preprocess.cu',
    output: 'preprocess_image.h',
    depend_files: 'job.hpp',
    command: [python, files('compile_ptx.py'), '@INPUT@', '@OUTPUT@', 'preprocess_image'],
  )
else
  preprocess_image = custom_target(
    input: custom_target(
      input: 'preprocess.cu',
      output: 'preprocess.fatbin',
      depend_files: 'job.hpp',
      command: make_fatbin,
    ),
    output: 'preprocess_image.h',
    capture: true,
    command: [embed_fatbin, 'preprocess_image', '@INPUT@'],
  )
endif
generated += preprocess_image

preprocess_objects = static_library(
  'cudaring-preprocess',
  'cpu_preprocess.cpp',
  'gpu_preprocess.cpp',
  preprocess_image,
  include_directories: project_include,
  dependencies: driver_headers_dep,
  # The CPU path is many times slower unless its loops are vectorized, so that is asked for in any build.
  cpp_args: '-fno-trapping-math',
  override_options: ['optimization=3'],
  gnu_symbol_visibility: 'hidden',
  pic: true,
).extract_all_objects(recursive: false)
