#!/usr/bin/env bash
# Runs the benchmark; docs/benchmark.md describes it. `--help` lists the flags.
set -euo pipefail
caller=$PWD
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"
# shellcheck source=deploy/activate.sh
if [[ -x bin/tctune ]]; then source deploy/activate.sh; fi

python=${PYTHON:-python3}

has_module() {
  "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' "$1"
}

# A GPU host's own Python stays, since the PyTorch to compare with is in it.
if ! has_module triton && ! { has_module torch && nvidia-smi -L >/dev/null 2>&1; }; then
  if python_tools bench triton==3.6.0 nvidia-cuda-nvdisasm==13.5.76; then
    python=$cache/bench/bin/python
  else
    echo "run.sh: could not install Triton and nvdisasm; going on with what there is" >&2
  fi
fi

export PYTHONPATH=$PWD/tests/bench${PYTHONPATH:+:$PYTHONPATH}
cd "$caller"
exec "$python" -m tctune_bench "$@"
