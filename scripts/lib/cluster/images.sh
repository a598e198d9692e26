# Images made from folders, and loaded straight into each node.
# shellcheck shell=bash disable=SC2154

# Moves FILE into an OCI layout and prints its descriptor.
add_blob() {
  local layout=$1 type=$2 file=$3 digest
  digest=$(sha256sum <"$file" | cut -d' ' -f1)
  jq -n --arg type "application/vnd.oci.image.$type" --arg digest "sha256:$digest" \
    --argjson size "$(stat -c %s "$file")" '{mediaType: $type, $digest, $size}'
  mv "$file" "$layout/blobs/sha256/$digest"
}

import_image() {
  local name=$1 rootfs=$2 entrypoint='[]' word layout layer config manifest dir
  shift 2
  for word; do entrypoint=$(jq --arg word "$word" '. + [$word]' <<<"$entrypoint"); done
  layout=$(mktemp -d "$state/image.XXXXXX")
  mkdir -p "$layout/blobs/sha256"

  tar -C "$rootfs" --numeric-owner -cf "$layout/blob" .
  layer=$(add_blob "$layout" layer.v1.tar "$layout/blob")
  jq -n --argjson layer "$layer" --arg architecture "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" \
    --argjson entrypoint "$entrypoint" --arg user "${TEST_CLUSTER_IMAGE_USER:-}" '{
      os: "linux", $architecture,
      config: {Entrypoint: $entrypoint, User: $user, Env: ["PATH=/usr/local/bin:/usr/bin:/bin"]},
      rootfs: {type: "layers", diff_ids: [$layer.digest]}}' >"$layout/blob"
  config=$(add_blob "$layout" config.v1+json "$layout/blob")
  jq -n --argjson config "$config" --argjson layer "$layer" \
    '{schemaVersion: 2, $config, layers: [$layer]}' >"$layout/blob"
  manifest=$(add_blob "$layout" manifest.v1+json "$layout/blob")
  jq --arg name "$name" '{schemaVersion: 2, manifests: [.annotations["io.containerd.image.name"] = $name]}' \
    <<<"$manifest" >"$layout/index.json"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"

  for dir in "$state"/sandboxes/node*; do
    is_running "${dir##*/}" || continue
    tar -C "$layout" -cf - oci-layout index.json blobs |
      enter "${dir##*/}" ctr --address /run/containerd/containerd.sock --namespace k8s.io images import - >/dev/null
  done
  rm -r "$layout"
}

import_base_images() {
  local rootfs=$state/busybox applet
  mkdir -p "$rootfs/bin"
  mkdir -m 1777 "$rootfs/tmp"
  cp "$(command -v busybox)" "$rootfs/bin/busybox"
  for applet in $(busybox --list); do
    [[ -e $rootfs/bin/$applet ]] || ln -s busybox "$rootfs/bin/$applet"
  done
  import_image localhost/pause:latest "$rootfs" /bin/sleep infinity
  import_image localhost/busybox:latest "$rootfs"
}
