# Sandboxes: one set of namespaces each, held open by an init process.
# shellcheck shell=bash disable=SC2154

# Start time tells our process from a later one that was given the same PID.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }

sandbox_pid() {
  local pid started
  [[ -f $state/sandboxes/$1/init ]] || return 1
  read -r pid started <"$state/sandboxes/$1/init"
  [[ $(start_time "$pid") == "$started" ]] && echo "$pid"
}

is_running() { sandbox_pid "$1" >/dev/null; }
is_stopped() { ! is_running "$1"; }

enter() {
  local pid
  pid=$(sandbox_pid "$1") || die "$1 is not running"
  shift
  nsenter --target "$pid" --net --mount --pid --uts --ipc --cgroup -- "$@"
}

start_sandbox() {
  local name=$1
  mkdir -p "$state/sandboxes/$name"/{lib,log}
  setsid --fork unshare --net --mount --pid --uts --ipc --fork --propagation private \
    "$self" --state "$state" _init "$name" </dev/null &>"$state/logs/$name.log"
  wait_for "$name's namespaces" test -e "$state/sandboxes/$name/ready"
}

# When PID 1 of a namespace dies, the kernel ends the rest and drops its mounts and links.
stop_sandbox() {
  local pid
  pid=$(sandbox_pid "$1") || return 0
  kill -KILL "$pid"
  wait_for "$1 to stop" is_stopped "$1"
}

# A subshell, so that only the daemon joins the node's cgroups.
spawn() (
  sandbox=$1 program=$2
  shift
  join_cgroups "$sandbox"
  mapfile -t inherited < <(env | grep -E '^(PATH|GOGC|GOMAXPROCS|ETCD_UNSAFE_NO_FSYNC)=')
  enter "$sandbox" setsid --fork env -i "${inherited[@]}" "$@" \
    </dev/null &>>"$state/logs/$sandbox-$program.log"
)

sandbox_init() {
  local name=$1 pid _
  [[ $$ == 1 ]] || die "_init is internal"
  # /proc is still the host's here, so this is our PID as the host sees it.
  read -r pid _ </proc/self/stat
  echo "$pid $(start_time "$pid")" >"$state/sandboxes/$name/init"
  join_cgroups "$name"
  exec unshare --cgroup "$self" --state "$state" _isolate "$name"
}

sandbox_isolate() {
  local name=$1 dir=$state/sandboxes/$1
  [[ $$ == 1 ]] || die "_isolate is internal"
  mount -t proc proc /proc
  hostname "$name"
  ip link set lo up
  echo 1 >/proc/sys/net/ipv4/ip_forward
  if [[ ${FAMILIES[*]} == *IPv6* ]]; then
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
    # An address cannot be used while it is checked for duplicates.
    echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
  fi

  # Keeps default socket paths, such as Docker's and containerd's, from leading to the host's.
  mount -t tmpfs tmpfs /run
  mount --bind "$dir/lib" /var/lib
  mount --bind "$dir/log" /var/log
  if [[ -e /etc/resolv.conf ]]; then
    touch /run/resolv.conf
    mount --bind /run/resolv.conf /etc/resolv.conf
  fi

  umount --recursive /sys
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys

  if [[ $name != control-plane ]]; then
    mount_cgroups
    show_kubelet_its_sysctls
    mount --make-rshared /
  fi

  touch "$dir/ready"
  # Waiting in bash, unlike `exec sleep`, also reaps orphans.
  sleep infinity &
  wait
}

# The kubelet either writes these host-wide settings or, with protectKernelDefaults,
# refuses to start unless they match. Plain files satisfy it and leave the kernel alone.
show_kubelet_its_sysctls() {
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp /run/sysctl.XXXXXX)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}
