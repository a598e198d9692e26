#include "controllers/group/controller.hpp"

#include <algorithm>

#include "api/endpoint.hpp"
#include "base/log.hpp"
#include "controllers/endpoint/rollout.hpp"
#include "controllers/group/last_words.hpp"
#include "controllers/group/quota.hpp"
#include "controllers/group/render.hpp"
#include "kube/events.hpp"

namespace davit::controllers::group {
namespace {

const ObjectKey all_groups;
// While any group is on its way in or out.
constexpr Duration pass_interval = 1s;
constexpr Duration outlook_interval = 2s;
// After its last group has gone, as when an endpoint has been scaled to zero.
constexpr Duration history_life = 1min;
// A group that the API keeps failing to release must not keep the turn.
constexpr Duration release_timeout = 30s;
// For a ReplicaSet to back off from a quota's refusals. Its wait begins at 5 ms, and doubles.
constexpr Duration replica_set_back_off_time = 2s;
// For a quota to show that a pod has gone, and for the cache to show the pods that it counts.
constexpr Duration quota_update_time = 4s;
constexpr Duration quota_retry_interval = 20ms;
// For pods that have no request that could still end well.
constexpr std::int64_t short_grace_seconds = 5;

// Below those that Linux gives out by itself.
std::uint16_t own_port_for(const std::string& uid) {
  return static_cast<std::uint16_t>(20000 + std::hash<std::string>()(uid) % 500 * 16);
}

// It looks first, since a quota refuses, or charges for, even the creation of what exists.
Result<> create_unless_present(const kube::Client& client, const kube::Resource& resource, const Json& object) {
  if (client.get(resource, key_of(object))) return {};
  const Result<Json> created = client.create(resource, object);
  if (!created && created.error().code != Code::already_exists) return fail(created.error());
  return {};
}

// On the endpoint, since the pods are about to go.
void announce(const kube::Client& client, const api::Pod& leader, std::string_view reason, std::string_view message) {
  const kube::Query query{.ns = leader.metadata.key.ns,
                          .fields = "metadata.name=" + api::endpoint_name_of(leader.metadata)};
  for (const Json& endpoint : client.list(kube::endpoint_configs, query).value_or(std::vector<Json>())) {
    kube::record_event(client, api::ObjectMeta::read(endpoint), kube::Severity::warning, reason, message);
  }
}

}  // namespace

Controller::Member Controller::Member::read(const Json& object) {
  Member member{api::Pod::read(object)};
  if (!api::is_group_worker(member.metadata)) member.object = object;
  return member;
}

bool Controller::Member::is_genuine() const {
  if (api::is_group_worker(metadata)) return true;
  const bool is_gated = !find_item(list_at(object, "spec.schedulingGates"), "name", api::group_gate).is_null();
  return !find_item(list_at(object, "spec.readinessGates"), "conditionType", api::group_condition).is_null() &&
         (is_gated || metadata.label(api::group_label) == metadata.uid);
}

Controller::Controller(const kube::Client& client, endpoint::Options options, AddressOf address_of)
    : client_(client),
      options_(std::move(options)),
      address_of_(std::move(address_of)),
      pods_(client, kube::pods,
            {.query = {options_.ns, std::string(api::group_size_label)},
             .on_change = [this](const Member& /*pod*/) { queue_.add(all_groups); }}),
      loop_(queue_,
            {.name = "groups",
             .caches = {&pods_},
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {}

const Json& Controller::leader_object(const Group& group) { return static_cast<const Member&>(*group.leader).object; }

Result<> Controller::reconcile() {
  const WallTime now = WallClock::now();
  std::vector<std::shared_ptr<const Member>> members = pods_.all();
  std::erase_if(members, [](const auto& pod) { return !pod->is_genuine(); });
  const auto displaced = std::ranges::partition(members, [](const auto& pod) { return !is_displaced(*pod); });
  const Result<> removed = remove_displaced({displaced.begin(), displaced.end()}, now);
  members.erase(displaced.begin(), displaced.end());
  std::vector<Group> groups = gather_groups({members.begin(), members.end()});
  // One that is trying keeps its turn, though a leader that has appeared since may count as older: ages are in seconds.
  std::ranges::stable_partition(
      groups, [&](const Group& group) { return group.leader && first_tries_.contains(group.leader->metadata.uid); });
  update_memory(groups, now);
  // A turn that was given on old news might be a second one. The news that is awaited starts another pass.
  const bool is_behind = !released_.empty() || !dismissed_.empty();
  const std::vector<Turn> turns =
      plan_turns(groups, histories_, std::bind_front(&Controller::may_share_nodes, this), now);
  for (size_t i = 0; i < groups.size(); ++i) {
    const Group& group = groups[i];
    if (group.is_leaving() || !group.is_formed()) queue_.add(all_groups, pass_interval);
    const std::string uid = group.leader ? group.leader->metadata.uid : "";
    if (released_.contains(uid) || dismissed_.contains(uid) || (is_behind && turns[i].is_due)) continue;
    // One group's trouble must not hold up the others.
    const Result<> advanced = advance(group, turns[i], groups, now);
    if (advanced) continue;
    queue_.add(all_groups, pass_interval);
    const bool is_routine = failed_with(advanced, Code::conflict) || failed_with(advanced, Code::not_found);
    log::write(is_routine ? log::Level::debug : log::Level::warning,
               fmt::format("the group of {}: {}", group.pods().front()->metadata.key.text(), advanced.error().text()));
  }
  return removed;
}

void Controller::update_memory(const std::vector<Group>& groups, WallTime now) {
  if (!room_ && !groups.empty()) room_.emplace(client_, options_);
  const bool has_more_room = room_ && room_->has_room_been_freed(groups);
  std::erase_if(histories_, [&](const auto& entry) { return now - entry.second.last_seen > history_life; });
  std::set<std::string> staying;
  for (const Group& group : groups) {
    if (group.is_leaving()) continue;
    staying.insert(group.leader->metadata.uid);
    if (group.is_released()) released_.erase(group.leader->metadata.uid);
    if (dismissed_.contains(group.leader->metadata.uid)) continue;
    History& history = histories_[group.lineage()];
    history.note_progress(group, now);
    if (history.shortage.count == 0 || group.is_released()) continue;
    if (has_more_room) history.note_freed_room();
    history.note_nodes(count_fitting_nodes(group).value_or(0), group.size());
  }
  const auto has_left = [&](const std::string& uid) { return !staying.contains(uid); };
  std::erase_if(released_, has_left);
  std::erase_if(dismissed_, has_left);
  std::erase_if(first_tries_, [&](const auto& entry) { return has_left(entry.first); });
  std::erase_if(displaced_due_, [&](const auto& entry) { return has_left(entry.first); });
  std::erase_if(outlooks_, [&](const auto& entry) { return has_left(entry.first); });
}

Result<> Controller::advance(const Group& group, const Turn& turn, std::span<const Group> groups, WallTime now) {
  Circumstances circumstances{.turn = turn, .node_wait = options_.node_wait};
  if (!group.is_leaving()) circumstances.history = histories_[group.lineage()];
  if (!group.is_leaving() && options_.has_nodes && find_unschedulable(group)) {
    circumstances.outlook = TRY(outlook_for(group));
    circumstances.fitting_nodes = count_fitting_nodes(group);
  }
  const Step step = plan_step(group, circumstances, now);
  switch (step.action) {
    case Step::Action::none:
      return step.condition.type.empty() ? Result<>() : set_condition(group, step.condition, now);
    case Step::Action::release: return release(group, groups, now);
    case Step::Action::give_back: return give_back(group, step.condition, now);
    case Step::Action::restart: return restart(group, step, now);
    case Step::Action::drain: return drain(group, step, now);
    case Step::Action::stop_workers: return stop_workers(group);
    case Step::Action::wait: queue_.add(all_groups, pass_interval); return {};
  }
  std::unreachable();
}

Result<endpoint::NodeOutlook> Controller::outlook_for(const Group& group) {
  SeenOutlook& seen = outlooks_[group.leader->metadata.uid];
  if (Clock::now() < seen.due) return seen.outlook;
  seen.outlook = TRY(endpoint::NodeOutlook::find(client_, group.pods()));
  seen.due = Clock::now() + outlook_interval;
  return seen.outlook;
}

std::optional<std::set<std::string>> Controller::fitting_nodes(const Group& group) const {
  return room_ && group.leader ? room_->fitting_nodes(leader_object(group), group.demands()) : std::nullopt;
}

// Two that no node fits yet may both be waiting for the same new ones.
bool Controller::may_share_nodes(const Group& one, const Group& other) const {
  const auto ours = fitting_nodes(one);
  const auto theirs = fitting_nodes(other);
  return !ours || !theirs || ours == theirs ||
         std::ranges::any_of(*ours, [&](const std::string& node) { return theirs->contains(node); });
}

std::optional<std::int64_t> Controller::count_fitting_nodes(const Group& group) const {
  const auto nodes = fitting_nodes(group);
  return nodes ? std::optional<std::int64_t>(std::ssize(*nodes)) : std::nullopt;
}

Result<> Controller::release(const Group& group, std::span<const Group> groups, WallTime now) {
  const std::string& uid = group.leader->metadata.uid;
  History& history = histories_[group.lineage()];
  const Result<> written =
      write_release(render_released(leader_object(group), own_port_for(uid), history.failure.count), group.size());
  if (written) {
    released_.insert(uid);
    return {};
  }
  const bool may_pass = written.error().retryable() || written.error().code == Code::not_found;
  const bool has_time = now - first_tries_.try_emplace(uid, now).first->second < release_timeout;
  if (may_pass && has_time) return written;
  const std::string& refusal = written.error().message;
  // In the scheduler's words, since a rollout can make room in a quota too.
  if (endpoint::is_quota_refusal(refusal)) {
    if (has_time && TRY(free_quota(group, groups, now))) return {};
    return give_back(group, {.reason = api::group_reason::no_room, .message = "Insufficient quota: " + refusal}, now);
  }
  history.note_refusal(refusal, now);
  return dismiss(group, short_grace_seconds, "GroupRefused", refusal);
}

// False if there is none to free. If a ReplicaSet still comes first, its new leader is displaced in the next round.
Result<bool> Controller::free_quota(const Group& group, std::span<const Group> groups, WallTime now) {
  const std::string& uid = group.leader->metadata.uid;
  WallTime& due = displaced_due_[uid];
  const api::Pods holders = now < due + quota_update_time ? api::Pods() : find_quota_holders(groups, group);
  for (const api::PodPtr& holder : holders) {
    TRY(client_.merge_patch(kube::pods, holder->metadata.key, render_displacement(*holder, *group.leader)));
    dismissed_.insert(holder->metadata.uid);
    due = now + replica_set_back_off_time;
  }
  if (now >= std::max(due, first_tries_[uid]) + quota_update_time) return false;
  queue_.add(all_groups, std::max<Duration>(due - now, quota_retry_interval));
  return true;
}

Result<> Controller::remove_displaced(const api::Pods& leaders, WallTime now) {
  for (const api::PodPtr& leader : leaders) {
    const api::ObjectMeta& metadata = leader->metadata;
    if (const WallTime due = displaced_due_[metadata.controller.uid]; now < due) {
      queue_.add(all_groups, due - now);
    } else if (!metadata.is_deleting()) {
      TRY(kube::ignore_missing(client_.remove(kube::pods, metadata.key, {.uid = metadata.uid})));
    }
  }
  return {};
}

// The workers come first, and in the same watch, so one that a released leader lacks has been lost.
Result<> Controller::write_release(const Json& leader, std::int64_t size) const {
  if (!options_.engine_peers.is_null()) {
    TRY(create_unless_present(client_, kube::network_policies, render_group_policy(leader)));
  }
  if (!address_of_) TRY(create_unless_present(client_, kube::services, render_leader_service(leader)));
  const std::string host = address_of_ ? address_of_(uid_of(leader)) : leader_host_name(leader);
  for (std::int64_t rank = 1; rank < size; ++rank) {
    TRY(create_unless_present(client_, kube::pods, render_worker(leader, rank, host)));
  }
  // A patch, since the scheduler writes to the leader's status meanwhile.
  Json patch{{"spec", {{"schedulingGates", at(leader, "spec.schedulingGates")}}}};
  for (const char* field : {"uid", "labels", "annotations"}) {
    patch["metadata"][field] = member(at(leader, "metadata"), field);
  }
  TRY(client_.merge_patch(kube::pods, key_of(leader), patch));
  return {};
}

Result<> Controller::restart(const Group& group, const Step& step, WallTime now) {
  const std::string message =
      step.container.empty() ? step.condition.message : last_words(client_, *step.cause, step.container);
  TRY(dismiss(group, short_grace_seconds, "GroupRestarted", message));
  // A pod that someone has removed is no fault of the template's.
  if (step.cause) histories_[group.lineage()].note_failure(group, message, now);
  return {};
}

Result<> Controller::give_back(const Group& group, const Condition& shortage, WallTime now) {
  TRY(dismiss(group, short_grace_seconds, "GroupGaveWay", shortage.message));
  histories_[group.lineage()].note_shortage(shortage, count_fitting_nodes(group), now);
  return {};
}

// The leader has as long as the worker does. It shares the worker's eviction, so that a last replica hands over.
Result<> Controller::drain(const Group& group, const Step& step, WallTime now) {
  const api::StatusCondition& disruption = step.cause->status.conditions.get("DisruptionTarget");
  if (disruption.status == true && !group.leader->status.conditions.is_true(disruption.type)) {
    TRY(set_condition(group, disruption.condition(), now));
  }
  const Duration left = step.cause->metadata.deletion_timestamp.value_or(now) - now;
  return dismiss(group, group.is_formed() ? std::max<std::int64_t>(left / 1s, 1) : short_grace_seconds, "GroupDrained",
                 step.condition.message);
}

Result<> Controller::dismiss(const Group& group, std::int64_t grace_seconds, std::string_view reason,
                             const std::string& message) {
  const api::ObjectMeta& leader = group.leader->metadata;
  TRY(client_.remove(kube::pods, leader.key, {.grace_seconds = grace_seconds, .uid = leader.uid}));
  dismissed_.insert(leader.uid);
  announce(client_, *group.leader, reason, message);
  return {};
}

// The garbage collector would give them their whole grace period, and only once the leader's object has gone.
Result<> Controller::stop_workers(const Group& group) const {
  const WallTime soon = WallClock::now() + short_grace_seconds * 1s;
  for (const api::PodPtr& worker : group.workers) {
    const api::ObjectMeta& metadata = worker->metadata;
    if (metadata.is_deleting() && metadata.deletion_timestamp <= soon) continue;
    TRY(kube::ignore_missing(
        client_.remove(kube::pods, metadata.key, {.grace_seconds = short_grace_seconds, .uid = metadata.uid})));
  }
  return {};
}

Result<> Controller::set_condition(const Group& group, const Condition& condition, WallTime now) const {
  const api::Conditions& before = group.leader->status.conditions;
  if (before.get(condition.type).condition() == condition) return {};
  const Json& leader = leader_object(group);
  Json::array_t conditions = list_at(leader, "status.conditions");
  std::erase_if(conditions, [&](const Json& each) { return text_at(each, "type") == condition.type; });
  conditions.push_back(api::write_condition(condition, before, now));
  // The version keeps this from undoing what the kubelet has written since.
  TRY(client_.merge_patch(
      kube::pods, key_of(leader),
      {{"metadata", {{"resourceVersion", version_of(leader)}}}, {"status", {{"conditions", conditions}}}}, "status"));
  return {};
}

}  // namespace davit::controllers::group
