product += python.extension_module(
  '_native',
  '../native/consumer.cpp',
  '../native/module.cpp',
  '../native/producer.cpp',
  dependencies: [cudaring_dep, nanobind_dep, system_libraries],
  # A wheel links the library in. A plugin in the same process must not bind to that copy.
  link_args: '-Wl,--exclude-libs,ALL',
  override_options: ['debug=false'],
  subdir: 'cudaring',
  install: true,
  install_tag: 'python-runtime',
)

python_sources = files(
  '__init__.py',
  '_arguments.py',
  '_consumer.py',
  '_errors.py',
  '_frame.py',
  '_native.pyi',
  '_pixels.py',
  '_producer.py',
  '_slot.py',
  '_stats.py',
  '_streams.py',
  '_tensors.py',
  '_waiting.py',
  'py.typed',
)
python.install_sources(python_sources, subdir: 'cudaring')

# With these beside the module, the package imports from the build folder.
foreach source : python_sources
  product += fs.copyfile(source)
endforeach
