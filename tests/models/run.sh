#!/usr/bin/env bash
# Runs pytest on models exported from PyTorch, with the given arguments. TCTUNE_PYTHON names another
# interpreter.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"

python=${TCTUNE_PYTHON:-$cache/python/bin/python}
lacking=$python
if has "$python"; then
  lacking=$("$python" -c 'from importlib.util import find_spec
print(*(name for name in "onnx onnxruntime onnxscript pytest torch".split() if not find_spec(name)))')
fi
if [[ -n $lacking ]]; then
  echo "Skipped for lack of $lacking. Run deploy/setup.sh --python" >&2
  exit 77
fi
cd tests/models
exec "$python" -m pytest "$@"
