# Debian's has no pkg-config file.
doctest = dependency('doctest', method: 'pkg-config', include_type: 'system', required: false)
cpp.has_header('doctest/doctest.h', dependencies: doctest, required: true)
# Under clang 22 it names each test by its line, and lines repeat within a unity file.
doctest = declare_dependency(dependencies: doctest, compile_args: '-DDOCTEST_COUNTER=__COUNTER__')
test_include = include_directories('.')

# Test code gains nothing from optimization, and builds several times faster without.
test_options = ['optimization=0']

# The library again, with probes that obey the environment. See support/probes.cpp.
subdir('support')
subdir('support/peers')
subdir('library')
subdir('install')
subdir('faults/fuzz')
if have_gstreamer
  subdir('cameras')
  subdir('elements')
endif
