# shellcheck shell=bash
# What the project's scripts share. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tctune
PATH=$PATH:$cache/bin

step() { printf '\n== %s\n' "$*" >&2; }

has() { command -v "$1" >/dev/null; }

# Configures build/ with the given options, and builds everything.
build() {
  step "Building"
  # An existing build folder keeps the generator that made it.
  CMAKE_GENERATOR=Ninja cmake -S . -B build --log-level=WARNING "$@"
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
