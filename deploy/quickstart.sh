#!/usr/bin/env bash
# From a fresh checkout to a tuned matmul. Needs no GPU, and uses one if there is one.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

deploy/setup.sh
build -DTCTUNE_TESTS=OFF

matmul=(examples/matmul.tc --size "M=1024,K=1024,N=1024")
bundle=build/matmul

tctune() {
  step "build/bin/tctune $*"
  build/bin/tctune "$@"
}

tctune tune "${matmul[@]}" --trials 50
tctune top "${matmul[@]}" -k 5
tctune fetch "${matmul[@]}" --out "$bundle"

step "The best kernel is $PWD/$bundle/kernel.cu, and manifest.json beside it says how to launch it"
