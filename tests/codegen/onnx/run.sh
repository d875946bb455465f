#!/usr/bin/env bash
# Runs pytest on `tctune import-onnx`, with the given arguments. TCTUNE_PYTHON names another
# interpreter.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../../deploy/common.sh"

python=${TCTUNE_PYTHON:-$cache/python/bin/python}
if ! has "$python" || ! "$python" -c 'import onnx, onnxruntime, pytest' 2>/dev/null; then
  echo "Skipped for lack of onnx, onnxruntime or pytest. Run deploy/setup.sh --python" >&2
  exit 77
fi
cd tests/codegen/onnx
exec "$python" -m pytest -ra -p no:cacheprovider "$@"
