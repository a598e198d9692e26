# Builds the official conformance suites, and the programs that they deploy, from the Go modules in tests/conformance.
# shellcheck shell=bash disable=SC2154

# build_suite NAME MODULE MANIFESTS: builds the suite and its tools, and copies its base manifests, which name the images.
build_suite() (
  local folder=tests/conformance/$1 flags=(-gcflags=all=-dwarf=false '-ldflags=-s -w')
  # Static programs need nothing else in their images.
  export CGO_ENABLED=0
  unset GOMAXPROCS
  go -C "$folder" test "${flags[@]}" -vet=off -c -o "$CONFORMANCE_PREFIX/bin/$1" "$2"
  go -C "$folder" build "${flags[@]}" -o "$CONFORMANCE_PREFIX/bin/" tool
  cp "$(go_module_folder "$folder" "$2")/$3" "$CONFORMANCE_PREFIX/$1.yaml"
)

# Exports CONFORMANCE_PREFIX, the folder that holds them.
need_conformance() {
  local prefix=$cache/conformance extension=sigs.k8s.io/gateway-api-inference-extension crds
  export CONFORMANCE_PREFIX=$prefix
  cat tests/conformance/*/go.mod | cmp --silent - "$prefix/.installed" && return
  need_go
  say "building the conformance suites, which takes minutes"
  rm -rf "$prefix"
  mkdir -p "$prefix/bin"
  build_suite gateway-api sigs.k8s.io/gateway-api/conformance base/manifests.yaml
  build_suite inference-extension $extension/conformance resources/base.yaml
  # The extension's suite wants upstream's own CRD, for its version annotation.
  crds=$(go_module_folder tests/conformance/inference-extension $extension)/config/crd/bases
  cp "$crds/inference.networking.k8s.io_inferencepools.yaml" "$prefix/inferencepools.yaml"
  cat tests/conformance/*/go.mod >"$prefix/.installed"
}
