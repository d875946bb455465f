# shellcheck shell=bash
# Source this in an unpacked archive. It puts tctune on the path, and points it at the NVRTC that
# came with PyTorch, if there is one.

PATH=$(cd "$(dirname "${BASH_SOURCE[0]}")/../bin" && pwd):$PATH

if [[ -z ${TCTUNE_NVRTC:-} ]]; then
  # PyTorch's comes first even beside a toolkit, because it is known to suit the driver.
  TCTUNE_NVRTC=$("${PYTHON:-python3}" -c '
import pathlib, sys
patterns = "nvidia/*/lib/libnvrtc.so.1[23]", "../../libnvrtc.so.1[23]"
files = (file for glob in patterns for root in sys.path for file in pathlib.Path(root).glob(glob))
print(next((file.resolve() for file in files), ""))' 2>/dev/null) || TCTUNE_NVRTC=
  export TCTUNE_NVRTC
fi
