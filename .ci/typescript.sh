#!/usr/bin/env bash
# Checks the dashboard's types, and lints it. `deploy/setup.sh --lint` installs the tools.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../deploy/common.sh"

step "tsc"
tsc --project server/dashboard/web --strict --noEmit --noUnusedLocals --noUnusedParameters

step "ESLint"
eslint=$cache/eslint/lib/node_modules/eslint
NODE_PATH=$eslint/node_modules "$cache/eslint/bin/node" --disable-warning=ExperimentalWarning \
  "$eslint/bin/eslint.js" --config .ci/eslint.config.cjs --max-warnings 0 .ci server/dashboard/web
