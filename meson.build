project(
  'cudaring',
  'cpp',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.3',
  default_options: [
    'cpp_std=c++20',
    'buildtype=debugoptimized',
    'warning_level=2',
    # Compile each target's sources as one file. Parsing the same headers for each is most of a build.
    'unity=on',
    'unity_size=1000',
  ],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

# Designated initializers leave members out on purpose.
add_project_arguments('-Wno-missing-field-initializers', '-Wshadow', language: 'cpp')

# A frame's path is run with cold caches, where each call through a stub costs a miss or two.
add_project_arguments('-fno-plt', '-fno-semantic-interposition', language: 'cpp')

# With a larger heap, GCC spends a tenth less time collecting the garbage of a unity build.
if cpp.get_id() == 'gcc'
  add_project_arguments('--param=ggc-min-heapsize=1048576', language: 'cpp')
endif

# Link-time optimization shortens that path. The tests link the same objects with no flag, which only
# GCC with its own linkers can do. The user of a static library might have neither.
frame_path_options = []
if (
  get_option('lto')
  and cpp.get_id() == 'gcc'
  and cpp.get_linker_id() in ['ld.bfd', 'ld.gold']
  and get_option('default_library') == 'shared'
  and get_option('optimization') not in ['0', 'plain']
)
  frame_path_options = ['b_lto=true']
  # GCC links in parallel through make, and with none it warns unless there is only one job.
  if not find_program('make', required: false).found()
    add_project_link_arguments('-flto-partition=one', language: ['c', 'cpp'])
  endif
endif

system_libraries = [dependency('threads'), dependency('dl')]

# The Python package and the examples come with the tests, unless they are asked for or refused.
# An interpreter cannot load a sanitized module.
extras = get_option('tests') and get_option('b_sanitize') == 'none'
have_python = get_option('python').enabled() or (get_option('python').auto() and extras)
have_examples = get_option('examples').enabled() or (get_option('examples').auto() and extras)
if have_python
  python = import('python').find_installation(pure: false)
endif
build_python = have_python ? python : find_program('python3')

# What `tools/dev run` needs, and what the linters need.
product = []
generated = []

project_include = include_directories('.')
lib_public_include = include_directories('lib/include')
lib_private_include = include_directories('lib')
# For each part of the library.
part_options = {
  'gnu_symbol_visibility': 'inlineshidden',
  'override_options': frame_path_options,
  'pic': true,
}

gst_deps = []
foreach name : [
  'gstreamer',
  'gstreamer-audio',
  'gstreamer-base',
  'gstreamer-pbutils',
  'gstreamer-rtp',
  'gstreamer-rtsp',
  'gstreamer-video',
  'gstreamer-analytics',
  'gstreamer-cuda',
]
  gst_deps += dependency(
    name + '-1.0',
    version: '>= 1.24',
    required: get_option('gstreamer'),
    include_type: 'system',
  )
endforeach
have_gstreamer = gst_deps[-1].found()
needs_pattern = have_gstreamer or get_option('tests')

subdir('kernels')
subdir('lib/base')
subdir('lib/cuda')
subdir('kernels/preprocess')
subdir('lib')
if have_python
  subdir('bindings/python')
endif
if needs_pattern
  subdir('kernels/pattern')
endif
if have_gstreamer
  subdir('kernels/overlay')
  subdir('gst')
endif
if get_option('command')
  subdir('command')
endif
if have_examples
  subdir('examples')
endif
if get_option('tests')
  subdir('tests')
  if have_gstreamer and get_option('optimization') != '0'
    subdir('benchmarks')
  endif
endif

alias_target('product', product)
if generated.length() > 0
  alias_target('generated', generated)
endif
