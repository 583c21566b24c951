product += python.extension_module(
  '_native',
  '../native/batch.cpp',
  '../native/consumer.cpp',
  '../native/dlpack.cpp',
  '../native/frame.cpp',
  '../native/module.cpp',
  '../native/packets.cpp',
  '../native/producer.cpp',
  '../native/regions.cpp',
  '../native/results.cpp',
  include_directories: lib_private_include,
  dependencies: [cudaring_dep, driver_dep, nanobind_dep],
  limited_api: stable_abi ? '3.12' : '',
  link_args: [
    # A wheel links the library in. A plugin in the same process must not bind to that copy.
    '-Wl,--exclude-libs,ALL',
    # A RUNPATH would hide the interpreter's own libraries. In a conda environment the system's
    # older libstdc++ would then be loaded, and PyTorch could not be imported after this module.
    '-Wl,--disable-new-dtags',
  ],
  override_options: ['debug=false'],
  subdir: 'cudaring',
  install: true,
  install_tag: 'python-runtime',
)

python_sources = files(
  '__init__.py',
  '_arguments.py',
  '_batch.py',
  '_batcher.py',
  '_consumer.py',
  '_conversion.py',
  '_detections.py',
  '_errors.py',
  '_exiting.py',
  '_frame.py',
  '_native.pyi',
  '_packets.py',
  '_pixels.py',
  '_producer.py',
  '_reading_end.py',
  '_receiver.py',
  '_regions.py',
  '_results.py',
  '_slot.py',
  '_stats.py',
  '_streams.py',
  '_tensors.py',
  '_waiting.py',
  '_writing_end.py',
  'py.typed',
)
python.install_sources(python_sources, subdir: 'cudaring')

# With these beside the module, the package imports from the build folder.
foreach source : python_sources
  product += fs.copyfile(source)
endforeach
