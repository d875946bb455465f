#!/usr/bin/env bash
# Installs what is missing to build tctune on Debian 12. docs/install.md describes it.
set -euo pipefail
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

packages=(
  g++ cmake ninja-build pkgconf ccache mold
  libabsl-dev libboost-dev libcli11-dev libeigen3-dev libfmt-dev libgrpc++-dev libhalide14-0-dev
  libcpp-httplib-dev libonnx-dev prometheus-cpp-dev
  libprotobuf-dev libspdlog-dev libsqlite3-dev libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  grpc-proto protobuf-compiler protobuf-compiler-grpc zlib1g-dev
  esbuild node-chart.js node-diff node-highlight.js
)
toolkit_wheels=(
  nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvcc==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-nvvm==13.0.88
)
# The Python package's own needs, to run and to build; then those of its tests and its type check.
python_wheels=(
  cuda-bindings==13.5.1 grpcio==1.86.1 'numpy<2.6' protobuf==7.37.1 tqdm==4.70.2
  grpcio-tools==1.86.0 hatchling==1.33.0
)
python_test_wheels=(
  'jax<0.13' pytest==9.2.0 'pyyaml<7'
  onnx==1.24.0 onnxruntime==1.32.0 onnxscript==0.7.2 playwright==1.66.1
  types-grpcio==1.85.0.20261028 types-protobuf==7.37.0.20261218 types-tqdm==4.70.0.20261217
)

fail() {
  echo "setup.sh: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
  if ! has apt-get; then
    echo "setup.sh: this is not Debian; assuming that the equivalents of these are installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || has sudo || fail "there is no sudo. As root, run: apt-get install ${missing[*]}"
  step "Installing ${missing[*]}"
  # One unreachable source should not stop an install from the others.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# What CUDA 13 compiles loads only on driver 580 and later.
nvrtc_wheel() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
  if [[ -z $nvrtc && $driver =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < 580)); then nvrtc=12; fi
  if [[ $nvrtc == 12 ]]; then
    echo nvidia-cuda-nvrtc-cu12==12.9.86
  else
    echo nvidia-cuda-nvrtc==13.0.88
  fi
}

# Lays the wheels out as a toolkit. It takes its name last, so an interrupted run leaves none.
install_cuda_wheels() (
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
  step "There is no CUDA Toolkit 12 or 13. Putting NVIDIA's wheels in $cache/cuda"
  mkdir -p "$cache"
  staging=$(mktemp -d "$cache/wheels.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-deps --only-binary :all: \
    --target "$staging" "${toolkit_wheels[@]}" "$(nvrtc_wheel)"
  toolkit=$staging/nvidia/cu13
  if [[ -d $staging/nvidia/cuda_nvrtc ]]; then
    cp -rl "$staging"/nvidia/cuda_nvrtc/{include,lib} "$toolkit"
  fi
  ln -s lib "$toolkit/lib64"
  for library in "$toolkit"/lib/lib{cudart,nvrtc}.so.??; do
    ln -s "${library##*/}" "${library%.*}"
  done
  rm -rf "$cache/cuda"
  mv "$toolkit" "$cache/cuda"
)

install_cuda() {
  local root
  root=$(cmake -P deploy/cmake/cuda_root.cmake)
  [[ -n $root ]] || install_cuda_wheels
}

# conda_tools NAME PACKAGE...: installs them from conda-forge in $cache/NAME. Fails without micromamba.
conda_tools() {
  local folder=$cache/$1
  shift
  [[ -f $folder/complete ]] && return
  rm -rf "$folder" # what an interrupted run has left
  step "Installing $* in $folder"
  has micromamba &&
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" &&
    touch "$folder/complete"
}

# Debian does not package grpcurl. One test uses it, and skips without it.
install_grpcurl() {
  has grpcurl && return
  if conda_tools grpcurl grpcurl; then
    mkdir -p "$cache/bin"
    ln -sf ../grpcurl/bin/grpcurl "$cache/bin/grpcurl"
  else
    echo "setup.sh: without grpcurl, or micromamba to fetch it, its test will be skipped" >&2
  fi
}

# Debian packages no kube-apiserver.
install_kubernetes() {
  conda_tools kubernetes kubernetes-{server,client}=1.34 etcd ||
    echo "setup.sh: without micromamba to fetch them, their tests will be skipped" >&2
}

install_linters() {
  python_tools lint mypy==2.5.0 ruff==0.17.8
  # Debian's ESLint is too old to read today's JavaScript, and its Node to strip types.
  conda_tools eslint eslint=9.39.2 'nodejs>=24' || fail "ESLint comes from conda-forge, by micromamba"
}

# Unpacked, since to install Debian's package would also start a Prometheus server.
install_promtool() (
  has promtool && return
  mkdir -p "$cache/bin"
  staging=$(mktemp -d "$cache/promtool.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  cd "$staging"
  if has apt-get && apt-get download -qq -o APT::Sandbox::User=root prometheus &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool; then
    mv usr/bin/promtool "$cache/bin"
  else
    echo "setup.sh: without promtool, its test will be skipped" >&2
  fi
)

# PyPI's PyTorch brings gigabytes of CUDA libraries, and Debian's is too old for custom ops.
install_pytorch() {
  [[ -f $cache/python/requirements ]] && return
  rm -rf "$cache/python" # what an interrupted run has left
  step "Installing PyTorch for the CPU in $cache/python"
  if ! has micromamba || ! micromamba create --quiet --yes --prefix "$cache/python" \
    --override-channels --channel conda-forge python=3.12 pip 'pytorch=2.13.0=cpu_generic*'; then
    rm -rf "$cache/python"
    echo "setup.sh: without micromamba to fetch PyTorch, its tests will be skipped" >&2
  fi
}

# download_wheels NAME PYTHON REQUIREMENT...: lets a test install them with no network.
download_wheels() {
  local folder=$cache/wheels/$1 python=$2
  shift 2
  [[ -f $folder/requirements && $(<"$folder/requirements") == "$python $*" ]] && return
  rm -rf "$folder"
  "$python" -m pip download --quiet --disable-pip-version-check --only-binary :all: \
    --dest "$folder" "$@" && echo "$python $*" >"$folder/requirements"
}

install_python() {
  install_pytorch
  python_tools python "${python_wheels[@]}" "${python_test_wheels[@]}"
  download_wheels newest "$cache/python/bin/python" "${python_wheels[@]}"
  local oldest
  mapfile -t oldest < <(sed -nE 's/^  "(.+)>=(.+)",$/\1==\2/p' client/python/pyproject.toml)
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
  download_wheels oldest python3 "${oldest[@]}" ||
    echo "setup.sh: the package will not be tested with the oldest releases that it allows" >&2
}

for_tests=false
for_python=false
for_lint=false
for_deployment=false
nvrtc=
for option in "$@"; do
  case $option in
    --tests)
      packages+=(curl jq libbenchmark-dev libgmock-dev libgtest-dev libonnx-testdata openssl python3)
      for_tests=true
      ;;
    --python) packages+=(chromium fonts-liberation git python3-venv) && for_python=true ;;
    --lint)
      packages+=(clang-format clang-tidy-22 node-typescript python3-venv shellcheck)
      for_lint=true
      ;;
    --packaging) packages+=(dpkg-dev file patchelf xz-utils) ;;
    --deployment) packages+=(systemd) && for_deployment=true ;;
    --nvrtc=1[23]) nvrtc=${option#*=} ;;
    *)
      echo "usage: deploy/setup.sh [--tests] [--python] [--lint] [--packaging] [--deployment]" \
        "[--nvrtc=12|13]" >&2
      exit 2
      ;;
  esac
done

install_packages "${packages[@]}"
install_cuda
if $for_tests; then install_grpcurl; fi
if $for_python; then install_python; fi
if $for_deployment; then
  install_kubernetes
  install_promtool
fi
if $for_lint; then install_linters; fi
