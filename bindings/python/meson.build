# nanobind has no meson files of its own, and ships its sources in its Python package.
nanobind_found = run_command(
  python,
  '-c', 'import nanobind; print(nanobind.__version__, nanobind.source_dir(), sep="\\n")',
  check: false,
).stdout().splitlines()
nanobind_version = nanobind_found.get(0, '0')
if nanobind_version.version_compare('< 2.12') or nanobind_version.version_compare('>= 3')
  error('The Python package needs nanobind 2.12 or a later 2.x. Install it, or set -Dpython=disabled.')
endif
nanobind_root = fs.parent(nanobind_found[1])

# With Python's stable ABI, one module serves every later version. nanobind has it from 3.12.
stable_abi = get_option('python.allow_limited_api') and python.language_version().version_compare('>= 3.12')

nanobind_headers = declare_dependency(
  compile_args: [
    '-isystem' + nanobind_root / 'include',
    '-isystem' + nanobind_root / 'ext/robin_map/include',
    '-DNB_COMPACT_ASSERTIONS',
  ],
  dependencies: python.dependency(include_type: 'system'),
)
nanobind_dep = declare_dependency(
  link_with: static_library(
    'nanobind',
    nanobind_root / 'src/nb_combined.cpp',
    cpp_args: ['-fno-strict-aliasing', '-w'] + (stable_abi ? ['-DPy_LIMITED_API=0x030C0000'] : []),
    dependencies: nanobind_headers,
    override_options: ['debug=false'],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: nanobind_headers,
)

subdir('cudaring')
