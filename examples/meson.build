add_languages('c', native: false)

executable('consumer', 'consumer.c', dependencies: cudaring_dep, override_options: ['c_std=c99'])

if have_gstreamer
  gst_app = [gst_deps, dependency('gstreamer-app-1.0', include_type: 'system')]
  executable('appsink_consumer', 'appsink_consumer.c', dependencies: gst_app)
endif

# The rest have kernels of their own.
if not nvcc.found()
  subdir_done()
endif

cuda_target = toolkit / 'targets' / host_machine.cpu_family() + '-linux'
cuda_runtime = [
  cpp.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib', cuda_target / 'lib']),
  cpp.find_library('rt', required: false),
  system_libraries,
]

# nvcc's default target is PTX for its oldest GPU, which the driver compiles for any later one.
compile_cuda = generator(
  nvcc,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  arguments: [
    '-std=c++20', '-Xcompiler=-fPIE', '-I' + meson.project_source_root() / 'lib/include',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

executable(
  'kernel_consumer',
  compile_cuda.process('kernel_consumer.cu'),
  dependencies: [cudaring_dep, cuda_runtime],
  link_language: 'cpp',
)

if have_gstreamer
  executable(
    'appsrc_producer',
    'appsrc_producer.cpp',
    compile_cuda.process('paint.cu'),
    cpp_args: '-DGST_USE_UNSTABLE_API',
    dependencies: [gst_app, cuda_headers, cuda_runtime],
  )
endif
