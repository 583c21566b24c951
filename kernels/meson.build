# How a kernel is compiled. It is embedded in the binary, and loaded through the driver.

# pip installs NVRTC for its build, which then needs no CUDA Toolkit. See pyproject.toml.
have_nvrtc = (
  have_python
  and run_command(python, '-c', 'import nvidia.cuda_nvrtc', check: false).returncode() == 0
)

if nvcc.found()
  # Machine code for Turing to Hopper, and PTX that the driver compiles for anything later.
  gencode = ['-gencode=arch=compute_75,code=[sm_75,compute_75]']
  foreach arch : ['80', '90']
    gencode += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
  endforeach
  make_fatbin = [nvcc, '-fatbin', '-std=c++17', gencode, '-o', '@OUTPUT@', '@INPUT@']
  bin2c = find_program(fs.parent(nvcc.full_path()) / 'bin2c', 'bin2c')
  embed_fatbin = [bin2c, '--const', '--static', '--type', 'longlong', '--name']
elif not have_nvrtc or needs_pattern
  error('nvcc was not found. Install the CUDA Toolkit 12 or later, or set -Dtoolkit.')
endif
