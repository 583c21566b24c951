# Not built here. This gives the linter its command line.
executable('installed', 'installed.cpp', dependencies: cudaring_dep, build_by_default: false)
