# The stages of a long run: each is timed, and several can run side by side.
# shellcheck shell=bash disable=SC2154

logs=$root/build/logs
mkdir -p "$logs"
# A script that another has started adds to that one's summary.
if [[ -z ${DAVIT_STAGES:-} ]]; then
  export DAVIT_STAGES=$logs/stages.$$
  owns_summary=true
fi
declare -A stage_pids=()

minutes() { printf '%2d:%02d' $(($1 / 60)) $(($1 % 60)); }

# record_stage NAME START STATUS
record_stage() {
  local outcome=ok line
  (($3 == 0)) || outcome=FAILED
  line=$(printf '%-12s %s  %s' "$1" "$(minutes $((SECONDS - $2)))" "$outcome")
  say "$line"
  echo "$line" >>"$DAVIT_STAGES"
}

# stage NAME COMMAND...: runs it in this shell, so that what it exports is kept.
stage() {
  foreground=("$1" "$SECONDS")
  "${@:2}"
  record_stage "${foreground[@]}" 0
  foreground=()
}

# start_stage NAME COMMAND...: runs it in the background. Its output is shown in one piece when it ends.
start_stage() {
  local log=$logs/${1// /-}.log start=$SECONDS
  say "$1 is running; its output is in ${log#"$root/"}"
  # In a process group of its own, it can be interrupted as a whole.
  set -m
  (
    trap 'status=$?; cat "$log"; record_stage "$1" "$start" "$status"' EXIT
    trap 'exit 130' INT
    ("${@:2}") &>"$log"
  ) </dev/null &
  set +m
  stage_pids[$1]=$!
}

# await_stages NAME...: waits for them all, and then fails if any did.
await_stages() {
  local name status=0
  for name; do wait "${stage_pids[$name]}" || status=1; done
  return "$status"
}

# For the EXIT trap. An interrupt, unlike other signals, lets pytest stop the servers and clusters that it has started.
end_stages() {
  local status=$? pid
  if [[ -v 'foreground[0]' ]]; then record_stage "${foreground[@]}" "$status"; fi
  for pid in $(jobs -pr); do kill -INT -- "-$pid" 2>/dev/null || true; done
  wait
  if [[ -v owns_summary && -f $DAVIT_STAGES ]]; then
    printf '\n%s\n%-12s %s\n' "$(<"$DAVIT_STAGES")" "in all" "$(minutes "$SECONDS")" >&2
    rm "$DAVIT_STAGES"
  fi
}

# when_idle COMMAND...: for start_stage. The command gets only what the other stages leave of the processors.
when_idle() {
  renice --priority 19 --pid "$BASHPID" >/dev/null
  "$@"
}
