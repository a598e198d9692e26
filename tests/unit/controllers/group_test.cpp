#include "controllers/group/plan.hpp"
#include "controllers/group/quota.hpp"
#include "controllers/group/render.hpp"
#include "support.hpp"

namespace davit::controllers::group {
namespace {

using Action = Step::Action;
using Outlook = endpoint::NodeOutlook::Kind;

const WallTime born = WallClock::from_time_t(2'000'000'000);

constexpr std::string_view pending = "{}";
constexpr std::string_view no_room =
    "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: Insufficient gpu}]}";
constexpr std::string_view placed = "spec: {nodeName: node}";
constexpr std::string_view ready = R"(
spec: {nodeName: node}
status:
  containerStatuses: [{name: engine, state: {running: {}}}]
  conditions: [{type: Ready, status: 'True'}, {type: ContainersReady, status: 'True'}])";

api::Pod group_pod(const std::string& name, std::string_view rank, std::string_view state) {
  Json pod = from_yaml("spec: {containers: [{name: engine, resources: {limits: {nvidia.com/gpu: 8}}}]}");
  pod["metadata"] = {{"name", name}, {"uid", name}, {"creationTimestamp", format_time(born)}};
  pod["metadata"]["labels"] = {
      {api::group_size_label, "2"}, {api::group_rank_label, rank}, {api::group_label, "leader"}};
  pod.merge_patch(from_yaml(state));
  return api::Pod::read(pod);
}

api::PodPtr edited(api::Pod pod, const std::function<void(api::Pod&)>& edit) {
  edit(pod);
  return std::make_shared<const api::Pod>(std::move(pod));
}

Group pair_of(std::string_view leader, std::string_view worker) {
  return {std::make_shared<const api::Pod>(group_pod("leader", "0", leader)),
          {std::make_shared<const api::Pod>(group_pod("worker", "1", worker))}};
}

Group gated(std::string_view lineage = "one") {
  return {edited(group_pod("leader", "0", pending), [&](api::Pod& pod) {
    pod.metadata.labels.erase(std::string(api::group_label));
    pod.metadata.controller.uid = lineage;
  })};
}

Group formed() {
  Group group = pair_of(ready, ready);
  group.leader = edited(*group.leader, [](api::Pod& pod) {
    pod.status.conditions.items.push_back(
        {.type = std::string(api::group_condition), .status = true, .last_transition_time = born});
  });
  return group;
}

api::PodPtr deleted(const api::PodPtr& pod, Duration grace) {
  return edited(*pod, [&](api::Pod& copy) { copy.metadata.deletion_timestamp = born + grace; });
}

api::PodPtr exited(const api::PodPtr& pod, std::int64_t code, Duration after) {
  return edited(*pod, [&](api::Pod& copy) {
    copy.status.container_statuses = {
        {.name = "engine", .last_exit = {{.exit_code = code, .finished_at = born + after}}}};
  });
}

std::vector<bool> due_of(const std::vector<Group>& groups, const Histories& histories = {}, bool share_nodes = true) {
  const auto may_share = [&](const Group& /*one*/, const Group& /*other*/) { return share_nodes; };
  std::vector<bool> due;
  for (const Turn& turn : plan_turns(groups, histories, may_share, born)) due.push_back(turn.is_due);
  return due;
}

TEST(GroupTurns, OnlyOneGroupIsBeingPlacedAtATime) {
  EXPECT_THAT(due_of({formed(), gated(), gated()}), ElementsAre(false, true, false));
  EXPECT_THAT(due_of({gated(), pair_of(placed, pending)}), ElementsAre(false, false));
  EXPECT_THAT(due_of({gated(), pair_of(placed, placed)}), ElementsAre(true, false));
  EXPECT_THAT(due_of({gated(), pair_of(placed, pending)}, {}, false), ElementsAre(true, false));
}

TEST(GroupTurns, RoomThatIsGivenBackIsFreeBeforeTheNextTurnButADrainHoldsUpNobody) {
  const Group old = formed();
  EXPECT_THAT(due_of({{deleted(old.leader, 5s)}, gated()}), ElementsAre(false, false));
  EXPECT_THAT(due_of({{deleted(old.leader, 5min)}, gated()}), ElementsAre(false, true));
  EXPECT_THAT(due_of({{deleted(old.leader, -1min)}, gated()}), ElementsAre(false, true));
}

TEST(GroupTurns, AGroupWithoutRoomLetsOthersPassUntilSomeIsFreed) {
  Histories histories;
  histories["one"].note_shortage({.reason = api::group_reason::no_room}, 2, born);
  EXPECT_THAT(due_of({gated("one"), gated("two")}, histories), ElementsAre(false, true));
  histories["one"].note_freed_room();
  EXPECT_THAT(due_of({gated("one"), gated("two")}, histories), ElementsAre(true, false));
}

TEST(GroupTurns, OneThatIsTooLargeWaitsForNodesAlone) {
  History history;
  history.note_shortage({.reason = api::group_reason::too_large}, 1, born);
  history.note_freed_room();
  history.note_nodes(2, 3);
  EXPECT_GT(history.retry_at(), born);
  history.note_nodes(3, 3);
  EXPECT_LT(history.retry_at(), born);
}

TEST(GroupQuota, TheYoungestLeadersOfTheNamespaceMakeWayOneForEachWorker) {
  const auto waiting = [](std::string_view ns, std::string_view size) {
    return Group{edited(*gated().leader, [&](api::Pod& pod) {
      pod.metadata.key.ns = ns;
      pod.metadata.labels[std::string(api::group_size_label)] = size;
    })};
  };
  const std::vector groups{waiting("", "3"), waiting("", "2"), waiting("", "4"),
                           formed(),         waiting("", "2"), waiting("other", "2")};
  EXPECT_THAT(find_quota_holders(groups, groups[0]), ElementsAre(groups[4].leader, groups[2].leader));
  EXPECT_THAT(find_quota_holders(groups, groups[1]), ElementsAre(groups[4].leader));
  EXPECT_THAT(find_quota_holders(groups, groups[2]), ElementsAre(groups[4].leader));
  EXPECT_TRUE(find_quota_holders(groups, groups[4]).empty());
}

TEST(GroupQuota, ADisplacedLeaderIsNoLongerAReplicaOfItsReplicaSet) {
  Json pod = from_yaml(R"(
metadata:
  labels: {deploying-service: hyperpod-inference}
  ownerReferences: [{kind: ReplicaSet, uid: set, controller: true}])");
  EXPECT_FALSE(is_displaced(api::Pod::read(pod)));
  const api::PodPtr leader = edited(*gated().leader, [](api::Pod& copy) { copy.metadata.kind = "Pod"; });
  pod.merge_patch(render_displacement(api::Pod::read(pod), *leader));
  const api::Pod displaced = api::Pod::read(pod);
  EXPECT_TRUE(is_displaced(displaced));
  EXPECT_EQ(displaced.metadata.controller.uid, leader->metadata.uid);
  EXPECT_TRUE(displaced.metadata.labels.empty());
}

TEST(GroupPlan, AHalfPlacedGroupGivesBackOnceNoNodeIsComing) {
  const Group half = pair_of(placed, no_room);
  Circumstances circumstances{.node_wait = 45s};
  EXPECT_EQ(plan_step(half, circumstances, born + 30s).action, Action::none);
  const Step late = plan_step(half, circumstances, born + 50s);
  EXPECT_EQ(late.action, Action::give_back);
  EXPECT_EQ(late.condition.message, "there is room for 1 of a replica's 2 pods: Insufficient gpu");
  circumstances.outlook.kind = Outlook::coming;
  EXPECT_EQ(plan_step(half, circumstances, born + 1h).action, Action::none);
  circumstances.turn.is_awaited = true;
  EXPECT_EQ(plan_step(half, circumstances, born + 10min).action, Action::none);
  EXPECT_EQ(plan_step(half, circumstances, born + 1h).action, Action::give_back);
}

TEST(GroupPlan, OneThatHoldsNothingStaysPendingUnlessAnotherWaits) {
  const Group none = pair_of(no_room, no_room);
  const Step alone = plan_step(none, {}, born + 1h);
  EXPECT_EQ(alone.action, Action::none);
  EXPECT_EQ(alone.condition.reason, api::group_reason::no_room);
  EXPECT_EQ(plan_step(none, {.turn = {.is_awaited = true}}, born + 1min).action, Action::give_back);
}

TEST(GroupPlan, TooFewNodesAreNamedUnlessAnAutoscalerMayAddSome) {
  const Group half = pair_of(placed, no_room);
  EXPECT_EQ(plan_step(half, {.fitting_nodes = 1}, born).condition.message,
            "a replica needs 2 nodes with 8 nvidia.com/gpu each, and the cluster has 1 that its pods could run on");
  EXPECT_EQ(plan_step(half, {.outlook = {Outlook::undecided}, .fitting_nodes = 1}, born).condition.reason,
            api::group_reason::unschedulable);
}

TEST(GroupPlan, AShortageIsNoLongerReportedOnceItMayBeOver) {
  History history;
  history.note_shortage({.reason = api::group_reason::no_room}, 2, born);
  EXPECT_EQ(plan_step(gated(), {.history = history}, born).condition.reason, api::group_reason::no_room);
  history.note_freed_room();
  EXPECT_EQ(plan_step(gated(), {.history = history}, born).condition.reason, api::group_reason::queued);
}

TEST(GroupPlan, OneThatNoSchedulerAnswersMakesWay) {
  EXPECT_EQ(plan_step(pair_of(pending, pending), {}, born + 2min).action, Action::none);
  EXPECT_EQ(plan_step(pair_of(pending, pending), {.turn = {.is_awaited = true}}, born + 2min).action,
            Action::give_back);
}

TEST(GroupPlan, ALeaderWhoseNodeFallsSilentKeepsNoWorkers) {
  Group group = formed();
  group.leader = edited(*group.leader, [](api::Pod& pod) {
    pod.status.conditions.items.front() = {.type = "Ready", .status = false, .last_transition_time = born + 1min};
  });
  EXPECT_EQ(plan_step(group, {}, born + 1min).action, Action::restart);
  EXPECT_EQ(plan_step({deleted(group.leader, 5min), group.workers}, {}, born + 1min).action, Action::stop_workers);
}

TEST(GroupPlan, TheLeaderIsReadyOnlyWithItsWorkers) {
  EXPECT_EQ(plan_step(pair_of(ready, placed), {}, born).condition.message, "worker is Pending");
  EXPECT_FALSE(plan_step(pair_of(placed, ready), {}, born).condition.holds);
  EXPECT_TRUE(plan_step(pair_of(ready, ready), {}, born).condition.holds);
}

TEST(GroupPlan, AWorkersDownloadIsRetriedInPlaceAndReported) {
  const Step step = plan_step(pair_of(placed, R"(
spec: {nodeName: node}
status: {initContainerStatuses: [{name: fetch-model, restartCount: 3, lastState: {terminated: {exitCode: 1}}}]})"),
                              {}, born);
  EXPECT_EQ(step.action, Action::none);
  EXPECT_EQ(step.condition.message, "fetch-model exited with code 1 (in worker)");
}

TEST(GroupPlan, TheFirstExitIsBlamed) {
  const Group group = formed();
  const auto blamed = [&](std::int64_t code, Duration after) {
    return plan_step({exited(group.leader, 1, 1s), {exited(group.workers[0], code, after)}}, {}, born)
        .condition.message;
  };
  EXPECT_EQ(blamed(1, 0s), "worker exited with code 1");
  EXPECT_EQ(blamed(137, 1s), "worker exited with code 137");
  EXPECT_EQ(blamed(137, 2s), "leader exited with code 1");
}

TEST(GroupPlan, AnExitThatMayHaveFollowedAnotherIsNotBlamedAtOnce) {
  const Group group = formed();
  const auto action = [&](std::int64_t code, Duration later) {
    return plan_step({group.leader, {exited(group.workers[0], code, 0s)}}, {}, born + later).action;
  };
  EXPECT_EQ(action(1, 1s), Action::wait);
  EXPECT_EQ(action(1, 3s), Action::restart);
  EXPECT_EQ(action(137, 1s), Action::restart);
}

TEST(GroupPlan, AWorkerThatIsLostRestartsTheGroupAndOneThatIsEvictedDrainsIt) {
  const Group group = formed();
  EXPECT_EQ(plan_step({group.leader}, {}, born).action, Action::restart);
  EXPECT_EQ(plan_step({group.leader, pair_of(placed, placed).workers}, {}, born).action, Action::restart);
  EXPECT_EQ(plan_step({group.leader, {deleted(group.workers[0], 5min)}}, {}, born).action, Action::drain);
}

TEST(GroupPlan, WorkersStayWhileTheirLeaderDrains) {
  const Group draining{deleted(formed().leader, 5min), formed().workers};
  EXPECT_EQ(plan_step(draining, {}, born).action, Action::none);
  EXPECT_EQ(plan_step(draining, {}, born + 6min).action, Action::stop_workers);
  EXPECT_EQ(plan_step({nullptr, draining.workers}, {}, born).action, Action::stop_workers);
}

TEST(GroupHistory, OnlyFailuresInARowAreACrashLoop) {
  History history;
  history.note_failure(formed(), "first", born);
  history.note_failure(formed(), "beside it", born);
  EXPECT_EQ(history.failure.reason, api::group_reason::restarting);
  EXPECT_EQ(history.retry_at(), born);

  Group successor = formed();
  successor.leader = edited(*successor.leader,
                            [](api::Pod& pod) { pod.metadata.annotations[std::string(failures_annotation)] = "2"; });
  history.note_failure(successor, "again", born + 5s);
  EXPECT_EQ(history.retry_at(), born + 25s);
  EXPECT_EQ(plan_step(gated(), {.history = history}, born).condition.reason, api::group_reason::crash_loop);
  History steady;
  steady.note_failure(successor, "much later", born + 1h);
  EXPECT_EQ(steady.failure.count, 1);
}

TEST(GroupPolicy, TheOtherRoleReachesEveryPodButNotTheRendezvous) {
  const Json rules = at(render_group_policy(from_yaml(R"(
metadata:
  name: chat-x
  uid: u
  labels: {app: chat, llm-d.ai/role: prefill}
  annotations: {davit.dev/leader-port: '29501'})")),
                        "spec.ingress");
  EXPECT_EQ(rules, from_yaml(R"(
- from: [{podSelector: {matchLabels: {davit.dev/group: u}}}]
- from: [{podSelector: {matchLabels: {app: chat, llm-d.ai/role: decode}}}]
  ports: [{protocol: TCP, port: 1, endPort: 29500}, {protocol: TCP, port: 29517, endPort: 65535}])"));
}

}  // namespace
}  // namespace davit::controllers::group
