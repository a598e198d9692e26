# The control plane, and the credentials that it issues.
# shellcheck shell=bash disable=SC2154

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$pki/$1.key"; }

create_ca() {
  new_key ca
  openssl req -x509 -key "$pki/ca.key" -subj /CN=davit-test-ca -days 30 -out "$pki/ca.crt"
}

issue_cert() {
  local name=$1 subject=$2 alt_names=${3:-}
  new_key "$name"
  openssl req -new -key "$pki/$name.key" -subj "$subject" |
    openssl x509 -req -CA "$pki/ca.crt" -CAkey "$pki/ca.key" -days 30 -out "$pki/$name.crt" \
      -extfile <(echo "extendedKeyUsage=clientAuth${alt_names:+,serverAuth$'\n'subjectAltName=$alt_names}") \
      2>>"$state/logs/openssl.log"
}

issue_kubeconfig() {
  local name=$1
  issue_cert "$@"
  cat >"$state/$name.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: $name}}]
clusters: [{name: test, cluster: {server: "https://$(url_host "$API_IP"):6443", certificate-authority: "$pki/ca.crt"}}]
users: [{name: $name, user: {client-certificate: "$pki/$name.crt", client-key: "$pki/$name.key"}}]
END
}

as_admin() {
  local sandbox=$1
  shift
  enter "$sandbox" env --chdir="$PWD" \
    -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY \
    KUBECONFIG="$state/admin.kubeconfig" KUBECACHEDIR="$state/cache" "$@"
}

kube() { as_admin control-plane kubectl "$@"; }

start_api_server() {
  # With WatchList on, an etcd too old for progress requests fails watches that give no resourceVersion.
  spawn control-plane kube-apiserver --etcd-servers=http://127.0.0.1:2379 --feature-gates=WatchList=false \
    --advertise-address="$API_IP" --service-cluster-ip-range="$(for_families service_cidr)" \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
    --client-ca-file="$pki/ca.crt" --authorization-mode=Node,RBAC \
    --enable-admission-plugins=NodeRestriction \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$pki/service-account.key" \
    --service-account-signing-key-file="$pki/service-account.key" \
    --kubelet-client-certificate="$pki/apiserver.crt" --kubelet-client-key="$pki/apiserver.key" \
    --kubelet-certificate-authority="$pki/ca.crt" --kubelet-preferred-address-types=InternalIP
  wait_for "the API server" kube get --raw /readyz
}

start_controllers() {
  spawn control-plane kube-controller-manager --kubeconfig="$state/controller-manager.kubeconfig" \
    --leader-elect=false --secure-port=0 --use-service-account-credentials \
    --root-ca-file="$pki/ca.crt" --service-account-private-key-file="$pki/service-account.key" \
    --flex-volume-plugin-dir=/var/lib/flexvolume
  spawn control-plane kube-scheduler --kubeconfig="$state/scheduler.kubeconfig" \
    --leader-elect=false --secure-port=0
}

# On a real cluster, the controllers exit when they cannot renew their leases. A controller manager that outlived the
# outage would judge the nodes by its stale cache, mark every pod as not ready, and so empty every Service.
kill_api_server() {
  local pids
  # Only the sandbox's own processes can be seen from inside it.
  read -ra pids < <(enter control-plane busybox pidof kube-apiserver kube-controller-manager kube-scheduler)
  enter control-plane busybox kill -KILL "${pids[@]}"
}

start_control_plane() {
  create_ca
  new_key service-account
  issue_cert apiserver /O=system:masters/CN=kube-apiserver \
    "IP:127.0.0.1,IP:$API_IP,IP:${SERVICE_NET}1,DNS:kubernetes.default.svc"
  issue_kubeconfig admin /O=system:masters/CN=admin
  issue_kubeconfig controller-manager /CN=system:kube-controller-manager
  issue_kubeconfig scheduler /CN=system:kube-scheduler

  start_sandbox control-plane
  # The API server will not advertise a loopback address, so this is needed even without nodes.
  enter control-plane ip -batch - <<END
link add lan address 02:00:00:00:00:01 type bridge
link set lan up
END
  local family
  for family in "${FAMILIES[@]}"; do
    enter control-plane ip address add "${LANS[$family]}1/${LAN_BITS[$family]}" dev lan
  done

  # Without frequent progress notifications, watches on idle resources get no bookmarks.
  spawn control-plane etcd --data-dir=/var/lib/etcd --experimental-watch-progress-notify-interval=5s \
    --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 \
    --listen-peer-urls=http://127.0.0.1:2380 --initial-advertise-peer-urls=http://127.0.0.1:2380 \
    --initial-cluster=default=http://127.0.0.1:2380
  start_api_server
  start_controllers
  # Pods are rejected until the first exists, and cannot start without the second.
  wait_for "the controller manager" kube get serviceaccount/default configmap/kube-root-ca.crt
}
