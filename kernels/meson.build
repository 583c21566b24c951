if not nvcc.found()
  error('nvcc was not found. Install the CUDA Toolkit 12 or later, or set -Dtoolkit.')
endif
bin2c = find_program(fs.parent(nvcc.full_path()) / 'bin2c', 'bin2c')

# Machine code for Turing to Hopper, and PTX that the driver compiles for anything later.
gencode = ['-gencode=arch=compute_75,code=[sm_75,compute_75]']
foreach arch : ['80', '90']
  gencode += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
endforeach

pattern_fatbin = custom_target(
  input: 'pattern/pattern.cu',
  output: 'pattern.fatbin',
  depend_files: 'pattern/pattern_word.hpp',
  command: [nvcc, '-fatbin', '-std=c++17', gencode, '-o', '@OUTPUT@', '@INPUT@'],
)
pattern_header = custom_target(
  input: pattern_fatbin,
  output: 'pattern_fatbin.h',
  capture: true,
  command: [bin2c, '--const', '--static', '--type', 'longlong', '--name', 'pattern_fatbin', '@INPUT@'],
)

generated += pattern_header

kernels_dep = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: driver_dep,
  link_with: static_library(
    'cudaring-kernels',
    'pattern/cpu_pattern.cpp',
    'pattern/gpu_pattern.cpp',
    pattern_header,
    cpp_args: '-ftree-vectorize',
    dependencies: driver_dep,
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  ),
)
