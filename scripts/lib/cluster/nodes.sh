# Nodes: containerd, the kubelet and kube-proxy, on a bridge to the control plane.
# shellcheck shell=bash disable=SC2154

# These three take a node's number and a family.
node_ip() { echo "${LANS[$2]}$((10 + $1))"; }

pod_subnet() { if [[ $2 == IPv4 ]]; then echo "10.244.$1.0/24"; else echo "fd00:244:$1::/64"; fi; }

cni_range() { echo "[{\"subnet\": \"$(pod_subnet "$@")\"}]"; }

cni_routes() { printf '{"dst": "%s"}\n' "${POD_CIDRS[$1]}" "${SERVICE_CIDRS[$1]}" "${LANS[$1]}0/${LAN_BITS[$1]}"; }

find_cni_plugins() {
  local dir
  for dir in "${CNI_PATH:-}" /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do
    if [[ -x $dir/bridge ]]; then realpath "$dir"; return; fi
  done
  die "CNI plugins not found; set CNI_PATH"
}

connect_node() {
  local index=$1 count=$2 name=node$1 family other
  # Only the network namespace is entered, because ip needs the host's view of the node's PID.
  nsenter --target "$(sandbox_pid control-plane)" --net \
    ip link add "$name" up master lan type veth peer name eth0 netns "$(sandbox_pid "$name")"
  enter "$name" ip link set eth0 up
  for family in "${FAMILIES[@]}"; do
    enter control-plane ip route add "$(pod_subnet "$index" "$family")" via "$(node_ip "$index" "$family")"
    enter "$name" ip address add "$(node_ip "$index" "$family")/${LAN_BITS[$family]}" dev eth0
    enter "$name" ip route add "${SERVICE_CIDRS[$family]}" dev eth0
    for ((other = 1; other <= count; other++)); do
      ((other == index)) || enter "$name" ip route add "$(pod_subnet "$other" "$family")" via "$(node_ip "$other" "$family")"
    done
  done
}

write_node_config() {
  local index=$1 name=node$1 dir=$state/sandboxes/node$1
  mkdir "$dir/cni"
  cat >"$dir/cni/10-bridge.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [$(for_families cni_range "$index")], "routes": [$(for_families cni_routes)]}
}]}
END
  cat >"$dir/containerd.toml" <<END
version = 2
# These would load kernel modules or create directories on the host.
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:latest"
  # Lowering an OOM score needs CAP_SYS_RESOURCE, which root lacks in some VMs and containers.
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$cni_plugins"
  conf_dir = "$dir/cni"
END
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$pki/ca.crt"}}
tlsCertFile: "$pki/$name.crt"
tlsPrivateKeyFile: "$pki/$name.key"
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ""
clusterDomain: cluster.local
clusterDNS: ["$API_IP"]
volumePluginDir: /var/lib/flexvolume
# The disk is shared with the host, and a collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
}

start_node() {
  local index=$1 count=$2 name=node$1 dir=$state/sandboxes/node$1
  issue_kubeconfig "$name" "/O=system:nodes/CN=system:node:$name" "IP:$(node_ip "$index" "${FAMILIES[0]}")"
  create_cgroups "$name"
  start_sandbox "$name"
  connect_node "$index" "$count"
  write_node_config "$index"

  spawn "$name" containerd --config="$dir/containerd.toml"
  wait_for "containerd on $name" enter "$name" test -S /run/containerd/containerd.sock
  spawn "$name" kubelet --config="$dir/kubelet.yaml" --kubeconfig="$state/$name.kubeconfig" \
    --node-ip="$(for_families node_ip "$index")"
}

start_kube_proxy() {
  # The zeros keep kube-proxy from resizing the host-wide conntrack table or its OOM score.
  spawn "$1" kube-proxy --kubeconfig="$state/kube-proxy.kubeconfig" --proxy-mode="$proxy_mode" \
    --cluster-cidr="$(for_families pod_cidr)" --conntrack-max-per-core=0 --oom-score-adj=0
}

# Until every running node serves a Service that is new. After an outage, kube-proxy backs off for up to a minute before
# it watches, and again before it lists. Meanwhile it sends connections to pods that have gone.
await_proxies() {
  local dir node
  kube apply -f - >/dev/null <<END
apiVersion: v1
kind: Service
metadata: {name: proxy-check}
spec: {clusterIP: "${SERVICE_NET}2", ports: [{port: 443}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: proxy-check, labels: {kubernetes.io/service-name: proxy-check}}
addressType: ${FAMILIES[0]}
endpoints: [{addresses: ["$API_IP"]}]
ports: [{name: "", port: 6443}]
END
  for dir in "$state"/sandboxes/node*; do
    node=${dir##*/}
    is_running "$node" || continue
    wait_for "Services on $node" enter "$node" curl -fsS --noproxy '*' --max-time 1 --cacert "$pki/ca.crt" \
      --connect-to "::$(url_host "${SERVICE_NET}2"):" "https://$(url_host "${SERVICE_NET}1")/readyz"
  done
  kube delete endpointslice/proxy-check service/proxy-check >/dev/null
}

start_dns() {
  issue_kubeconfig coredns /O=system:masters/CN=coredns
  cat >"$state/Corefile" <<END
cluster.local {
  kubernetes cluster.local {
    kubeconfig $state/coredns.kubeconfig test
  }
}
END
  spawn control-plane coredns -conf "$state/Corefile"
}

start_nodes() {
  local count=$1 family index
  if command -v coredns >/dev/null; then start_dns; fi
  issue_kubeconfig kube-proxy /CN=system:kube-proxy
  for ((index = 1; index <= count; index++)); do start_node "$index" "$count"; done
  for family in "${FAMILIES[@]}"; do
    enter control-plane ip route add "${SERVICE_CIDRS[$family]}" via "$(node_ip 1 "$family")"
  done
  import_base_images
  for ((index = 1; index <= count; index++)); do
    wait_for "node$index" kube wait --for=condition=Ready --timeout=5s "node/node$index"
    start_kube_proxy "node$index"
  done
  await_proxies
}
