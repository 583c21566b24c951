# shellcheck shell=bash
# Finds or installs what the project needs, and builds it. Sourced by tools/dev, which sets $root.

: "${root:?}"
prefixes=${CUDARING_PREFIXES:-$root/.prefix}
# shellcheck source=tools/needs.sh
source "$root/tools/needs.sh"

say() { printf '%s\n' "$*" >&2; }
die() { say "tools/dev: $*"; exit 1; }

# packages SET...: the packages of those sets, from tools/packages.txt.
packages() {
  awk -v sets=" $* " '!/^#/ { for (i = 2; i <= NF; i++) if (index(sets, " " $i " ")) { print $1; next } }' \
    "$root/tools/packages.txt"
}

# has_packages PREFIX SET...: whether all of those were installed there.
has_packages() {
  [[ -f $1/.packages ]] && ! grep -qvxFf "$1/.packages" <(packages "${@:2}")
}

conda_manager() {
  command -v micromamba || command -v mamba || command -v conda
}

# use_prefix NAME SET...: makes that conda environment unless it is up to date, and puts it on PATH.
use_prefix() {
  local prefix=$prefixes/$1 manager loose=$1-no-deps
  shift
  if ! has_packages "$prefix" "$@"; then
    manager=$(conda_manager) ||
      die "this needs micromamba, mamba or conda, to install: $(packages "$@" | xargs)"
    say "Installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    local options=(--yes --quiet --prefix "$prefix" --override-channels --channel conda-forge)
    packages "$@" | xargs "$manager" create "${options[@]}" >&2
    if [[ -n $(packages "$loose") ]]; then
      packages "$loose" | xargs "$manager" install "${options[@]}" --no-deps >&2
    fi
    packages "$@" >"$prefix/.packages"
  fi
  export PATH=$prefix/bin:$PATH
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$prefix/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

# use_venv SET...: the same with pip. It also sees the packages of the Python that it was made from.
use_venv() {
  local prefix=$prefixes/venv
  if [[ ! -f $prefix/.packages ]]; then
    python3 -m venv --clear "$prefix"
    python3 -c 'import site; print(*site.getsitepackages(), sep="\n")' \
      >"$(echo "$prefix"/lib/python3*/site-packages)/outer.pth"
  fi
  if ! has_packages "$prefix" "$@"; then
    say "Installing $* into $prefix"
    packages "$@" | xargs "$prefix/bin/pip" install --quiet >&2
    packages "$@" >>"$prefix/.packages"
  fi
  export PATH=$prefix/bin:$PATH
}

# use_tools PURPOSE: puts on PATH what the product, the demo or the tests need.
use_tools() {
  local from_system=: sets
  [[ $1 == product ]] || from_system=missing_for_$1

  if [[ -z $(missing_tools; missing_gstreamer) ]] || ! conda_manager >/dev/null; then
    refuse_if_missing "$(missing_tools; missing_gstreamer; "$from_system")"
    sets=(pypi)
    [[ $1 != tests ]] || sets+=(pypi-tests)
    use_venv "${sets[@]}"
    return
  fi
  refuse_if_missing "$(program g++ "${CXX:-c++}")"
  sets=(tools)
  [[ -z $(missing_gstreamer) ]] || sets+=(gstreamer)
  if [[ $1 == tests ]] && ! PATH=$PATH:/usr/local/cuda/bin have nvcc; then use_prefix nvcc nvcc; fi
  use_prefix main "${sets[@]}"
  [[ $1 != demo ]] || refuse_if_missing "$(missing_for_demo)"
}

# Puts Prometheus's promtool on PATH, for the tests. conda-forge has none, and installing Debian's
# package would start a server, so that is only unpacked. The tests that need it skip without it.
use_promtool() {
  local prefix=$prefixes/promtool
  export PATH=$PATH:$prefix/usr/bin
  if have promtool || ! have apt-get; then return; fi
  mkdir -p "$prefix"
  (
    cd "$prefix" || exit
    { apt-get download promtool || apt-get download prometheus; } >/dev/null 2>&1 &&
      dpkg -x ./*.deb . && rm ./*.deb
  ) || say "apt has no promtool here, so the tests that need it will skip."
}

# Installs Debian's Chromium for the tests of `cudaring view`, if this is root. conda-forge has none.
use_chromium() {
  local install=(apt-get install -y -qq --no-install-recommends chromium-headless-shell)
  if have chromium-headless-shell; then return; fi
  if ((EUID == 0)) && have apt-get; then
    say "Installing chromium-headless-shell with apt"
    { apt-get update -qq && DEBIAN_FRONTEND=noninteractive "${install[@]}"; } >/dev/null && return
  fi
  say "There is no Chromium, so the tests of the page will skip. On Debian: sudo ${install[*]}"
}

# Has the build use clang, which compiles with sanitizers twice as fast as GCC.
use_clang() {
  (use_prefix clang clang)
  export CC=$prefixes/clang/bin/clang-21 CXX=$prefixes/clang/bin/clang++-21
}

# use_sanitizers LIST: with a shared runtime, so that the tests can preload it into gst-launch-1.0.
use_sanitizers() {
  local runtime flags
  runtime=$(dirname "$("$CXX" -print-file-name="libclang_rt.asan-$(uname -m).so")")
  flags="['-shared-libsan', '-Wl,-rpath,$runtime']"
  meson_options+=("-Db_sanitize=$1" -Db_lundef=false "-Dcpp_link_args=$flags" "-Dc_link_args=$flags")
}

# set_up PROFILE PURPOSE: puts that profile's tools on PATH, and sets $build to its build folder.
set_up() {
  use_tools "$2"
  build=$root/build/$1
  meson_options=(-Dpython=enabled)
  [[ $2 != tests ]] || meson_options+=(-Dtests=true)
  # The Debian packages' build covers link-time optimization, which takes five links here.
  [[ ${CI:-} != true ]] || meson_options+=(-Dwerror=true -Dlto=false)
  # Line numbers are enough for a backtrace or a sanitizer's report, and compile a fifth sooner.
  [[ $1 != default && ${CI:-} != true ]] || meson_options+=(-Ddebug=false -Dcpp_args=-g1)
  # The other profiles are there to test the library and the plugin, and are built for a quick build.
  if [[ $1 != default ]]; then
    use_clang
    meson_options+=(-Dpython=disabled -Dexamples=disabled -Doptimization=0 -Dmachine_code=false)
  fi
  case $1 in
    default) ;;
    gstreamer-1.24)
      meson_options+=(-Dcommand=false)
      local python
      python=$(dirname "$(command -v python3)")
      use_prefix gstreamer-1.24 gstreamer-1.24
      # That prefix has a bare Python of its own, so only its GStreamer goes ahead of the tools.
      mkdir -p "$build.bin"
      ln -sf "$prefixes"/gstreamer-1.24/bin/gst-* "$build.bin"
      export PATH=$build.bin:$python:$PATH
      ;;
    asan) use_sanitizers address,undefined ;;
    tsan) use_sanitizers thread && meson_options+=(-Dgstreamer=disabled -Dcommand=false) ;;
    *) die "there is no profile \"$1\". There are: default, gstreamer-1.24, asan, tsan." ;;
  esac
}

# Sets the build folder up, or adds the tests to one that was set up without them.
configure() {
  local again=()
  if [[ -f $build/build.ninja ]]; then
    [[ ${meson_options[*]} == *-Dtests=true* && ! -d $build/tests ]] || return 0
    again=(--reconfigure --clearcache)
  fi
  mkdir -p "$build"
  meson setup "${again[@]}" "$build" "$root" "${meson_options[@]}" >"$build/setup.log" 2>&1 ||
    { cat "$build/setup.log" >&2; exit 1; }
}

# compile [TARGET...]: builds, and is silent when there is nothing to do.
compile() {
  configure
  ninja -C "$build" build.ninja >"$build/setup.log" 2>&1 || { cat "$build/setup.log" >&2; exit 1; }
  if [[ $(ninja -C "$build" -n "$@" 2>/dev/null) != *'no work to do'* ]]; then
    say "Building in $build"
    ninja -C "$build" "$@" >&2
  fi
}

# Makes what was built the plugin, the command and the Python package that programs find.
activate() {
  export CUDARING_BUILD=$build
  export PATH=$build/command:$PATH
  export PYTHONPATH=$build/bindings/python${PYTHONPATH:+:$PYTHONPATH}
  export GST_PLUGIN_PATH=$build/gst${GST_PLUGIN_PATH:+:$GST_PLUGIN_PATH}
  export GST_TRACERS=cudaring${GST_TRACERS:+;$GST_TRACERS}
  export GST_REGISTRY=$build/registry.bin
}
