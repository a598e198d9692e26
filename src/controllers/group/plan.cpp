#include "controllers/group/plan.hpp"

#include <algorithm>

#include "api/accelerators.hpp"

namespace davit::controllers::group {
namespace {

using Action = Step::Action;
using Outlook = endpoint::NodeOutlook::Kind;
namespace reason = api::group_reason;

// Even a group that has been promised a node makes way for others after this.
constexpr Duration longest_turn = 20min;
// For a scheduler to say anything, which one with a misspelt name never does.
constexpr Duration longest_silence = 1min;
// For a kubelet to tell of an exit.
constexpr Duration report_time = 3s;

Condition unready(std::string why, std::string message) {
  return {std::string(api::group_condition), false, std::move(why), std::move(message)};
}

Step say(std::string why, std::string message) { return {.condition = unready(std::move(why), std::move(message))}; }

const std::string& pod_name(const api::PodPtr& pod) { return pod->metadata.key.name; }

// Unlike `api::is_serving`, it holds for a worker that waits for its leader to drain.
bool is_up(const api::PodPtr& pod) { return pod->status.conditions.is_true("Ready"); }

bool are_workers_up(const Group& group) {
  return std::ssize(group.workers) + 1 == group.size() && std::ranges::all_of(group.workers, is_up);
}

// Of a node that has fallen silent, Kubernetes changes only its pods' Ready conditions.
bool has_leader_fallen_silent(const Group& group) {
  const api::Conditions& conditions = group.leader->status.conditions;
  return group.is_formed() && conditions.is_true("ContainersReady") && conditions.is_false("Ready") &&
         conditions.get("Ready").last_transition_time > conditions.get(api::group_condition).last_transition_time;
}

// The leader's requests need every rank, so the workers stay for as long as it may have any.
Step plan_leaving(const Group& group, WallTime now) {
  const bool may_serve =
      group.leader && group.is_formed() && !api::has_ended(*group.leader) &&
      now < group.leader->metadata.deletion_timestamp &&
      std::ranges::any_of(group.leader->status.container_statuses, &api::ContainerStatus::is_running);
  if (!may_serve || has_leader_fallen_silent(group)) return {.action = Action::stop_workers};
  return are_workers_up(group) ? Step() : say(reason::waiting_for_worker, "a worker has stopped");
}

Step plan_waiting(const Circumstances& circumstances, WallTime now) {
  if (circumstances.turn.is_due) return {.action = Action::release};
  const History& history = circumstances.history;
  // Once it may try again there may be room, and a rollout must not give up on the strength of old news.
  if (now < history.shortage.retry_at) return say(history.shortage.reason, history.shortage.message);
  if (history.failure.count > 0) return say(history.failure.reason, history.failure.message);
  return say(reason::queued, "waiting for another group of pods to be placed");
}

// An init container that fails before the engine has started, as a download may, just tries again.
std::vector<const api::ContainerStatus*> exited_containers(const api::Pod& pod) {
  std::vector<const api::ContainerStatus*> exited;
  std::optional<WallTime> started;
  for (const api::ContainerStatus& container : pod.status.container_statuses) {
    if (container.last_exit) exited.push_back(&container);
    started = std::max(started, container.running_since);
  }
  for (const api::ContainerStatus& sidecar : pod.status.init_container_statuses) {
    if (started && sidecar.last_exit && sidecar.last_exit->finished_at > started) exited.push_back(&sidecar);
  }
  return exited;
}

// The other ranks soon follow the first. Of two in the same second, one that was killed is the likelier cause. Kubelets
// report in any order, so one that may only have followed is not blamed at once.
std::optional<Step> find_first_exit(const Group& group, WallTime now) {
  std::optional<Step> step;
  std::pair<WallTime, bool> first;
  for (const api::PodPtr& pod : group.pods()) {
    for (const api::ContainerStatus* container : exited_containers(*pod)) {
      const api::ContainerExit exit = container->last_exit.value_or(api::ContainerExit());
      const std::pair order(exit.finished_at.value_or(WallTime()), exit.exit_code <= 128);
      if (step && order >= first) continue;
      first = order;
      step = {Action::restart,
              unready(reason::restarting, fmt::format("{} {}", pod_name(pod), api::describe_exit(exit))), pod,
              container->name};
    }
  }
  const bool may_have_followed = first.second && std::chrono::abs(now - first.first) < report_time;
  const auto is_silent = [](const api::PodPtr& pod) { return exited_containers(*pod).empty(); };
  if (step && may_have_followed && std::ranges::any_of(group.pods(), is_silent)) return Step{Action::wait};
  return step;
}

std::optional<Step> find_breakdown(const Group& group, WallTime now) {
  const auto ending = [](Action action, const api::PodPtr& cause, std::string message) {
    return Step{action, unready(reason::restarting, std::move(message)), cause};
  };
  if (std::ssize(group.workers) + 1 < group.size()) return ending(Action::restart, nullptr, "a worker was removed");
  for (const api::PodPtr& worker : group.workers) {
    if (worker->metadata.is_deleting()) return ending(Action::drain, worker, pod_name(worker) + " is leaving");
    if (const std::string eviction = api::describe_eviction(*worker); !eviction.empty()) {
      return ending(Action::restart, worker, eviction);
    }
  }
  if (std::optional<Step> exit = find_first_exit(group, now)) return exit;
  if (has_leader_fallen_silent(group)) {
    return ending(Action::restart, group.leader, "the node of " + pod_name(group.leader) + " has fallen silent");
  }
  // A worker has no probes, so this is its node falling silent.
  const auto lost = std::ranges::find_if_not(group.workers, is_up);
  if (!group.is_formed() || lost == group.workers.end()) return std::nullopt;
  return ending(Action::restart, *lost, pod_name(*lost) + " is no longer ready");
}

std::string describe_size(const Group& group, std::int64_t fitting_nodes) {
  Strings amounts;
  for (const auto& [name, amount] : api::accelerators_in(group.demands())) {
    amounts.push_back(fmt::format("{} {}", amount, name));
  }
  return fmt::format("a replica needs {} nodes{}, and the cluster has {} that its pods could run on", group.size(),
                     amounts.empty() ? "" : fmt::format(" with {} each", join(amounts, " and ")), fitting_nodes);
}

// Rollouts and the autoscaler look for the scheduler's own words, and must not find them if no room would be enough.
Condition describe_shortage(const Group& group, const api::Pod& pending, const Circumstances& circumstances,
                            Duration waited) {
  const endpoint::NodeOutlook& outlook = circumstances.outlook;
  const std::int64_t nodes = circumstances.fitting_nodes.value_or(group.size());
  if (nodes < group.size() && outlook.kind < Outlook::undecided) {
    return unready(reason::too_large, describe_size(group, nodes));
  }
  const std::string message = fmt::format("there is room for {} of a replica's {} pods: {}", group.count_placed(),
                                          group.size(), pending.status.conditions.get("PodScheduled").message);
  if (outlook.kind == Outlook::coming) return unready(reason::node_coming, message);
  return unready(outlook.rules_out_node(waited, circumstances.node_wait) ? reason::no_room : reason::unschedulable,
                 message);
}

// Its pods stay pending for as long as that may bring a node, or costs nobody anything.
std::optional<Step> plan_placing(const Group& group, const Circumstances& circumstances, WallTime now) {
  const WallTime released = group.workers.front()->metadata.creation_timestamp;
  WallTime progressed = released;
  for (const api::PodPtr& pod : group.pods()) {
    if (!api::is_placed(*pod)) continue;
    progressed =
        std::max(progressed, pod->status.conditions.get("PodScheduled").last_transition_time.value_or(released));
  }
  const bool is_overdue = circumstances.turn.is_awaited && now - released >= longest_turn;
  const api::PodPtr pending = find_unschedulable(group);
  if (!pending) {
    const bool is_ignored = group.count_placed() < group.size() && now - progressed >= longest_silence;
    if (!is_ignored || !circumstances.turn.is_awaited) return std::nullopt;
    return Step{Action::give_back, unready(reason::no_room, "no scheduler has placed its pods")};
  }
  const bool is_in_the_way = group.count_placed() > 0 || circumstances.turn.is_awaited;
  // Timestamps are rounded down.
  const bool is_hopeless = circumstances.outlook.rules_out_node(now - progressed - 1s, circumstances.node_wait);
  Step step{is_overdue || (is_hopeless && is_in_the_way) ? Action::give_back : Action::none,
            describe_shortage(group, *pending, circumstances, now - released)};
  if (is_overdue && step.condition.reason != reason::too_large) step.condition.reason = reason::no_room;
  return step;
}

Step plan_starting(const Group& group, const History& history) {
  if (group.is_formed() || (are_workers_up(group) && group.leader->status.conditions.is_true("ContainersReady"))) {
    return {.condition = {std::string(api::group_condition), true, "Formed",
                          fmt::format("all {} pods are ready", group.size())}};
  }
  if (group.earlier_failures() > 1 && history.failure.count > 1) {
    return say(reason::crash_loop, history.failure.message);
  }
  Step step = say(reason::starting, "its pods are starting");
  // Until the leader's engine runs, the leader is no further than its workers.
  const bool is_ahead = std::ranges::any_of(group.leader->status.container_statuses, &api::ContainerStatus::is_running);
  for (const api::PodPtr& worker : group.workers) {
    const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(*worker);
    if (!not_ready) continue;
    if (not_ready->kind == api::NotReadyReason::Kind::failing) {
      // The message begins with the container's name, by which a rollout tells whose fault it is.
      return say(reason::worker_failing, fmt::format("{} (in {})", not_ready->message, pod_name(worker)));
    }
    if (is_ahead) {
      step = say(reason::waiting_for_worker, fmt::format("{} is {}", pod_name(worker), api::status_word(*worker)));
    }
  }
  return step;
}

}  // namespace

api::PodPtr find_unschedulable(const Group& group) {
  for (const api::PodPtr& pod : group.pods()) {
    if (!api::is_placed(*pod) && pod->status.conditions.get("PodScheduled").reason == "Unschedulable") return pod;
  }
  return nullptr;
}

Step plan_step(const Group& group, const Circumstances& circumstances, WallTime now) {
  if (group.is_leaving()) return plan_leaving(group, now);
  if (!group.is_released()) return plan_waiting(circumstances, now);
  if (std::optional<Step> step = find_breakdown(group, now)) return *step;
  if (std::optional<Step> step = plan_placing(group, circumstances, now)) return *step;
  return plan_starting(group, circumstances.history);
}

}  // namespace davit::controllers::group
