#!/usr/bin/env bash
# Runs pytest in this folder, with the given arguments. TCTUNE_CHROMIUM names another browser.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"

python=${TCTUNE_PYTHON:-$cache/python/bin/python}
if ! "$python" -c 'import playwright, pytest' 2>/dev/null; then
  echo "Skipped: $python lacks Playwright or pytest. Run deploy/setup.sh --python" >&2
  exit 77
fi
if ! has "${TCTUNE_CHROMIUM:-chromium}"; then
  echo "Skipped: there is no ${TCTUNE_CHROMIUM:-chromium}. Install Debian's package chromium" >&2
  exit 77
fi
"$python" client/python/hatch_build.py
cd tests/dashboard
PYTHONDONTWRITEBYTECODE=1 exec "$python" -m pytest "$@"
