# A node's root cgroup is a child of the caller's, whose limits still apply.
# shellcheck shell=bash disable=SC2154

create_cgroups() {
  local name=$1 controllers path parent cgroup _
  mkdir -p "$state/sandboxes/$name"
  while IFS=: read -r _ controllers path; do
    [[ -n $controllers ]] || continue
    parent=/sys/fs/cgroup/${controllers#name=}${path%/}
    cgroup=$parent/davit-test-$$-$name
    mkdir "$cgroup"
    echo "$cgroup" >>"$state/sandboxes/$name/cgroups"
    if [[ $controllers == *cpuset* ]]; then
      cat "$parent/cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$cgroup/cpuset.mems"
    fi
  done </proc/self/cgroup
}

join_cgroups() {
  local cgroup list=$state/sandboxes/$1/cgroups
  [[ -f $list ]] || return 0
  while read -r cgroup; do echo 0 >"$cgroup/cgroup.procs"; done <"$list"
}

mount_cgroups() {
  local controllers _
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ -n $controllers ]] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
}

remove_cgroups() {
  local cgroup list=$state/sandboxes/$1/cgroups
  [[ -f $list ]] || return 0
  while read -r cgroup; do
    [[ ! -d $cgroup ]] || wait_for "$cgroup to empty" find "$cgroup" -depth -type d -delete
  done <"$list"
}
