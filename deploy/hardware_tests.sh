#!/usr/bin/env bash
# Runs the hardware tests of an unpacked archive. In a checkout, use `tests/run.sh -L hardware`.
set -euo pipefail
# shellcheck source=deploy/activate.sh
source "$(dirname "$0")/activate.sh"

# With no GPU every test would skip, which looks like a pass.
if [[ $(tctune doctor --json) != *'"gpu":'* ]]; then
  tctune doctor >&2 || true
  echo "hardware_tests.sh: there is no GPU to test" >&2
  exit 1
fi

status=0
for program in "$(dirname "$0")"/../bin/*_test; do
  "$program" --gtest_filter='Hardware*' "$@" || status=1
done
exit "$status"
