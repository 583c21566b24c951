add_languages('c', native: false)

# Strict C99, since that is what the header promises.
executable(
  'c-api-test',
  'c_api_test.c',
  c_args: '-pedantic-errors',
  dependencies: cudaring_dep,
  override_options: test_options + ['c_std=c99'],
)

# Not built here. This gives the linter its command line.
executable('installed', 'installed.cpp', dependencies: cudaring_dep, build_by_default: false)
