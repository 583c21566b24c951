# Kernels are compiled by NVRTC, embedded in the binary, and loaded through the driver. That is loaded
# at run time, so only its header is needed.

# Only the examples need nvcc. It also shows where a CUDA Toolkit is.
toolkit = get_option('toolkit')
nvcc = find_program(
  toolkit != '' ? [toolkit / 'bin' / 'nvcc'] : ['nvcc', '/usr/local/cuda/bin/nvcc'],
  required: false,
)
if toolkit == '' and nvcc.found()
  toolkit = fs.parent(fs.parent(nvcc.full_path()))
endif

search = run_command(build_python, '-B', files('find_cuda.py'), toolkit != '' ? toolkit : [], check: false)
if search.returncode() != 0
  error(search.stderr())
endif
cuda_found = search.stdout().splitlines()
cuda_headers = declare_dependency(compile_args: cuda_found[0] == '/usr/include' ? [] : '-isystem' + cuda_found[0])
compile_kernel = [build_python, files('compile_kernel.py'), cuda_found[1], '@INPUT@', '@OUTPUT@']
if not get_option('machine_code')
  compile_kernel += '--ptx-only'
endif

summary({'cuda.h': cuda_found[0], 'NVRTC': cuda_found[1]}, section: 'CUDA')
if cuda_found[2] != '12'
  message(
    'The kernels will need a driver for CUDA @0@, and a GPU newer than Volta.'.format(cuda_found[2]),
    'To serve older ones, run `pip install nvidia-cuda-nvrtc-cu12==12.0.140` and set up again.',
  )
endif
