# What every script shares: the project's folders, messages, and installing what is missing.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Downloaded programs and lint results live outside the checkout, so that every clone shares them.
cache=${DAVIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/davit}
preset=release
cd "$root"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# need_packages PACKAGE...
need_packages() {
  if ! have dpkg-query; then
    say "this system has no apt; make sure that it has the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0

  local by_hand="cannot install packages; as root, run: apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    have sudo || die "$by_hand"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq update || die "$by_hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install \
    --no-install-recommends "${missing[@]}" >/dev/null || die "$by_hand"
}

conda_program() { command -v micromamba || command -v mamba || command -v conda; }

# need_conda FOLDER PACKAGE...: puts programs from conda-forge in $cache/FOLDER/bin.
need_conda() {
  local prefix=$cache/$1 conda
  shift
  [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$*" ]] && return
  conda=$(conda_program) ||
    die "cannot install $* without micromamba; get it with: \"\${SHELL}\" <(curl -L micro.mamba.pm/install.sh)"
  say "installing $*"
  rm -rf "$prefix"
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null ||
    die "cannot install $*; try: ${conda##*/} create --prefix $prefix --channel conda-forge $*"
  echo "$*" >"$prefix/.installed"
}

# need_python FOLDER REQUIREMENTS [PIP-OPTION...]: makes $cache/FOLDER a virtual environment that holds them.
need_python() {
  local prefix=$cache/$1 requirements=$2
  cmp --silent "$requirements" "$prefix/.installed" && return
  need_packages python3-venv
  say "installing the Python packages in $requirements"
  python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet --disable-pip-version-check "${@:3}" --requirement "$requirements" ||
    die "cannot install Python packages; try: $prefix/bin/pip install --requirement $requirements"
  cp "$requirements" "$prefix/.installed"
}

need_build_tools() {
  # Debian 12's default Boost is older than the 1.81 that it also carries.
  local boost=libboost-dev
  if grep --quiet --no-messages '^VERSION_CODENAME=bookworm' /etc/os-release; then boost=libboost1.81-dev; fi
  need_packages g++ cmake ninja-build ccache mold pkg-config ca-certificates curl "$boost" libcli11-dev \
    libcurl4-openssl-dev libfmt-dev libre2-dev libspdlog-dev libsqlite3-dev libssl-dev \
    libxxhash-dev libyaml-dev nlohmann-json3-dev libpugixml-dev libarchive-dev \
    libgrpc++-dev libprotobuf-dev protobuf-compiler libzmq3-dev cppzmq-dev zlib1g-dev libcjose-dev libjansson-dev \
    libnghttp2-dev
  have npm || need_packages npm
}

# build [TARGET...]: builds in build/release, or with the CMake preset in $preset. Any target but davit turns the tests on.
build() {
  need_build_tools
  local options=()
  if [[ ${*:-davit} != davit ]]; then
    need_packages libgtest-dev libgmock-dev
    options=(-DDAVIT_TESTS=ON)
  fi
  cmake --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build "build/$preset" --parallel "$(nproc)" --target "${@:-davit}"
}

need_kubernetes() {
  need_packages openssl
  need_conda kubernetes kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 kubernetes-helm etcd coredns
  export PATH=$cache/kubernetes/bin:$PATH
}

# The system's Go, if it is new enough for the conformance suites, and otherwise conda-forge's.
need_go() {
  GOTOOLCHAIN=local go -C tests/conformance/gateway-api list -m &>/dev/null && return
  need_conda go go-nocgo=1.26
  export PATH=$cache/go/bin:$PATH
}

# go_module_folder FOLDER MODULE: downloads the version that FOLDER/go.mod requires, and prints where it is.
go_module_folder() { go -C "$1" mod download "$2" && go -C "$1" list -m -f '{{.Dir}}' "$2"; }

# Exports GATEWAY_API_CRDS, a folder with the Gateway API's standard channel for `kubectl apply --server-side -f`.
need_gateway_api() {
  local prefix=$cache/gateway-api module=sigs.k8s.io/gateway-api suite=tests/conformance/gateway-api version source
  export GATEWAY_API_CRDS=$prefix/crds
  version=$(awk -v module=$module '$1 == module { print $2 }' $suite/go.mod)
  [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$version" ]] && return
  need_go
  say "fetching the CRDs of Gateway API $version"
  source=$(go_module_folder $suite $module) || die "cannot download the Go module $module"
  rm -rf "$prefix"
  install -D --mode=644 --target-directory="$GATEWAY_API_CRDS" "$source"/config/crd/standard/*.yaml
  echo "$version" >"$prefix/.installed"
}

need_ssh_packages() { need_packages dropbear-bin openssh-sftp-server libnss-wrapper busybox-static; }

need_node_packages() {
  need_ssh_packages
  need_packages containerd runc containernetworking-plugins busybox-static iptables conntrack iproute2 jq openssh-client
}
