#include "standalone/scheduler/scheduler.hpp"

#include <algorithm>

#include "base/metrics.hpp"
#include "standalone/deployments/plan.hpp"

namespace davit::standalone {
namespace {

// For the autoscaler and the Deployment to delete a pod that is to make room.
constexpr Duration eviction_time = 5s;
// For a Deployment to make the pod that replaces one which has gone.
constexpr Duration replacement_time = 1s;
// A pod that gets its room within this is never called unschedulable, which spares a swap the writes.
constexpr Duration quiet_wait = 1s;
// A model that is in the way becomes idle with no event.
constexpr Duration urgent_recheck = 20ms;
constexpr Duration slow_recheck = 500ms;
constexpr Duration least_sleep_timeout = 30s;
constexpr size_t max_histories = 4096;

ObjectKey model_key_of(const LocalPod& pod) {
  const api::OwnerReference& owner = pod.metadata.controller;
  // No Deployment's name has a slash.
  return {pod.metadata.key.ns, owner.kind == "Deployment" ? owner.name : "pod/" + pod.metadata.key.name};
}

std::string template_of(const LocalPod& pod) {
  const api::OwnerReference& owner = pod.metadata.controller;
  return owner.uid.empty() ? pod.metadata.uid : owner.uid + pod.metadata.label(template_label);
}

}  // namespace

void Scheduler::add_waiter(std::shared_ptr<const LocalPod> pod, bool had_room, TimePoint now) {
  Waiter& waiter = waiters_[pod->metadata.key];
  if (!waiter.pod || waiter.pod->metadata.uid != pod->metadata.uid) {
    waiter = {.since = now, .is_successor = had_room};
    options_.swaps.ask_for_claim(model_key_of(*pod));
  }
  waiter.pod = std::move(pod);
}

Scheduler::Orders Scheduler::schedule(TimePoint now) {
  Orders orders;
  expire(orders, now);
  const MachineState state = gather(now);
  const PlacementPlan plan = plan_placement(state, now);
  for (const PlacementPlan::Eviction& eviction : plan.evictions) evict(eviction, orders, now);
  for (const PlacementPlan::Placement& placement : plan.placements) place(placement, orders, now);
  summarise(state);

  const auto has_requests = [](const auto& entry) { return entry.second.model.has_waiting_requests(); };
  const auto has_deadline = [&](const auto& entry) { return entry.second.deadline > now; };
  if (!waiters_.empty() || std::ranges::any_of(records_, has_deadline)) {
    orders.recheck = std::ranges::any_of(waiters_, has_requests) ? urgent_recheck : slow_recheck;
  }
  return orders;
}

bool Scheduler::observe(const std::string& id, Phase phase, TimePoint now) {
  Record& record = records_.at(id);
  Occupant& occupant = record.occupant;
  if (phase == occupant.phase) return false;
  learn(record, phase, now);
  if (phase == Phase::leaving && occupant.is_replica() && !record.is_swapped_out) take_over_eviction(record);
  if (phase == Phase::asleep) occupant.holds = occupant.keeps;
  occupant.phase = phase;
  occupant.phase_since = now;
  return true;
}

void Scheduler::observe_ram(const std::string& id, std::uint64_t resident) {
  Record& record = records_.at(id);
  std::uint64_t& learned = history_of(*record.pod, Clock::now()).costs.ram;
  learned = std::max(learned, resident);
  record.occupant.holds.ram = learned;
}

// A level is possible if the plan, with the engine asleep at that level, would not stop it.
std::optional<Scheduler::SleepOrder> Scheduler::plan_sleep(const std::string& id, const SleepMode& mode,
                                                           std::uint64_t weights_bytes, TimePoint now) {
  Record& record = records_.at(id);
  Occupant& occupant = record.occupant;
  const StartCosts costs = history_of(*record.pod, now).costs;
  for (const engines::SleepLevel level : mode.levels) {
    if (!costs.is_worthwhile(level)) continue;
    const bool moves_weights = level == engines::SleepLevel::weights_in_ram && !occupant.holds.gpus.indexes.empty();
    occupant.keeps = {occupant.holds.gpus.in_warm_sleep(), occupant.holds.ram + (moves_weights ? weights_bytes : 0)};
    occupant.phase = Phase::falling_asleep;
    occupant.phase_since = now;
    const MachineState state = gather(now);
    const auto is_this = [&](const PlacementPlan::Eviction& eviction) { return eviction.occupant->id == id; };
    if (std::ranges::any_of(plan_placement(state, now).evictions, is_this)) continue;
    record.level = level;
    record.deadline = now + mode.time_limit;
    occupant.holds.ram = occupant.keeps.ram;
    return SleepOrder{level, std::max(costs.start, least_sleep_timeout)};
  }
  occupant.phase = Phase::leaving;
  return std::nullopt;
}

void Scheduler::remove(const std::string& id, bool is_replaced, TimePoint now) {
  Record& record = records_.at(id);
  learn(record, Phase::ended, now);
  record.occupant.phase = Phase::leaving;
  record.is_removed = true;
  record.deadline = is_replaced ? now + replacement_time : TimePoint();
}

std::string Scheduler::gauges() const {
  const Summary summary = summary_.get() ? *summary_.get() : Summary();
  const std::uint64_t ram = options_.capacity.ram();
  metrics::TextEncoder page;
  page.gauge(swappable_ram_gauge, "RAM that a model could have if all others that may sleep did.")
      .sample({}, static_cast<double>(ram - std::min(ram, summary.fixed_ram)));
  page.gauge("davit_warm_engines", "Engines that are in warm sleep.");
  for (const auto& [model, count] : summary.warm_engines) {
    page.sample({{"namespace", model.ns}, {"deployment", model.name}}, count);
  }
  return page.text();
}

Scheduler::History& Scheduler::history_of(const LocalPod& pod, TimePoint now) {
  if (histories_.size() > max_histories) {
    histories_.erase(std::ranges::min_element(histories_, {}, [](const auto& entry) { return entry.second.used_at; }));
  }
  History& history = histories_[template_of(pod)];
  history.used_at = now;
  return history;
}

Model Scheduler::model_of(const LocalPod& pod, const scaling::ReplicaClaims& claims, TimePoint now) {
  const StartCosts& costs = history_of(pod, now).costs;
  Model model{.key = model_key_of(pod), .return_time = costs.return_time(), .start_time = costs.start};
  if (const auto claim = claims.find(model.key); claim != claims.end()) model.claim = claim->second;
  return model;
}

void Scheduler::leave_to_successors(Record& leaving) {
  for (auto& [key, waiter] : waiters_) {
    if (model_key_of(*waiter.pod) != leaving.occupant.model.key) continue;
    waiter.is_successor = true;
    leaving.deadline = {};
  }
}

void Scheduler::expire(Orders& orders, TimePoint now) {
  for (auto& [id, record] : records_) {
    Occupant& occupant = record.occupant;
    if (occupant.phase == Phase::leaving && !record.is_swapped_out) leave_to_successors(record);
    if (now < record.deadline) continue;
    if (occupant.is_replica()) record.is_swapped_out = false;
    if (occupant.phase == Phase::asleep) {
      orders.stops[id] = "its time is up";
      occupant.phase = Phase::leaving;
    }
  }
  std::erase_if(records_, [&](const auto& entry) { return entry.second.is_removed && now >= entry.second.deadline; });
}

void Scheduler::refresh(Waiter& waiter, const scaling::ReplicaClaims& claims, TimePoint now) {
  const LocalPod& pod = *waiter.pod;
  if (asks_for_devices(pod)) options_.capacity.look_for_gpus(now);
  waiter.model = model_of(pod, claims, now);
  History& history = history_of(pod, now);
  if (waiter.model.has_waiting_requests()) history.has_made_room = false;
  waiter.has_made_room = history.has_made_room;
  const std::uint64_t requested = ram_requested_by(pod);
  waiter.ram = requested > 0 ? requested : history.costs.ram;
}

MachineState Scheduler::gather(TimePoint now) {
  const scaling::ReplicaClaims claims = options_.swaps.claims();
  MachineState state;
  std::uint64_t wanted_ram = 0;
  for (auto& [key, waiter] : waiters_) {
    refresh(waiter, claims, now);
    wanted_ram += state.waiters.emplace_back(waiter).ram;
  }
  for (const auto& [id, record] : records_) {
    if (record.occupant.phase == Phase::ended) continue;
    Occupant& occupant = state.occupants.emplace_back(record.occupant);
    occupant.model = model_of(*record.pod, claims, now);
    if (occupant.is_replica() && record.is_swapped_out) occupant.phase = Phase::leaving;
    if (occupant.phase == Phase::serving && !waiters_.empty()) {
      occupant.activity = options_.activity_of(record.pod->metadata.uid);
    }
    wanted_ram += std::max(occupant.holds.ram, occupant.keeps.ram);
    const auto taker = std::ranges::find_if(state.waiters, [&, &engine = record](const Waiter& waiter) {
      return occupant.is_warm() && waiter.warm_engine.empty() && template_of(*waiter.pod) == template_of(*engine.pod);
    });
    if (taker != state.waiters.end()) taker->warm_engine = id;
  }
  state.gpus = options_.capacity.gpus();
  state.ram = options_.capacity.ram(wanted_ram);
  return state;
}

void Scheduler::evict(const PlacementPlan::Eviction& eviction, Orders& orders, TimePoint now) {
  const Occupant& victim = *eviction.occupant;
  Record& record = records_.at(victim.id);
  record.is_swapped_out = true;
  if (victim.is_warm()) {
    orders.stops[victim.id] =
        eviction.waiter == nullptr ? "RAM is short" : eviction.waiter->model.key.text() + " needs its room";
    record.occupant.phase = Phase::leaving;
    return;
  }
  record.deadline = now + eviction_time;
  history_of(*record.pod, now).has_made_room = true;
  const auto staying = std::ranges::count_if(records_, [&](const auto& entry) {
    const Record& other = entry.second;
    return other.occupant.model.key == victim.model.key && other.occupant.is_replica() && !other.is_swapped_out;
  });
  options_.swaps.request(victim.model.key,
                         {static_cast<int>(staying), eviction.waiter->model.key, eviction.lacks_gpus, now});
}

// Of several replicas, the Deployment may have chosen another than the one that was meant.
void Scheduler::take_over_eviction(Record& leaving) {
  const auto meant = std::ranges::find_if(records_, [&](const auto& entry) {
    const Record& other = entry.second;
    return other.is_swapped_out && other.occupant.is_replica() &&
           other.occupant.model.key == leaving.occupant.model.key;
  });
  if (meant != records_.end()) std::swap(leaving.is_swapped_out, meant->second.is_swapped_out);
}

void Scheduler::place(const PlacementPlan::Placement& placement, Orders& orders, TimePoint now) {
  const Waiter& waiter = *placement.waiter;
  const LocalPod& pod = *waiter.pod;
  if (!placement.footprint) {
    if (placement.promotes) waiters_.at(pod.metadata.key).is_promoted = true;
    if (placement.is_room_coming && now - waiter.since < quiet_wait) return;
    const Error& lack = placement.footprint.error();
    orders.waits.push_back({waiter.pod, (asks_for_devices(pod) ? options_.capacity.explain(lack) : lack).text()});
    return;
  }
  if (orders.stops.contains(waiter.warm_engine)) return;
  const bool wakes = !waiter.warm_engine.empty();
  const std::string id = wakes ? waiter.warm_engine : pod.metadata.uid;
  Record& record = records_[id];
  record = {.occupant = {id, waiter.model, wakes ? Phase::waking : Phase::initialising, now, *placement.footprint},
            .pod = waiter.pod,
            .placed_at = now,
            .level = record.level};
  orders.starts.push_back({waiter.pod, placement.footprint->gpus, waiter.warm_engine});
  waiters_.erase(pod.metadata.key);
}

void Scheduler::learn(Record& record, Phase next, TimePoint now) {
  StartCosts& costs = history_of(*record.pod, now).costs;
  const Duration took = now - record.occupant.phase_since;
  const Phase phase = record.occupant.phase;
  if (phase == Phase::falling_asleep || phase == Phase::waking) {
    StartCosts::Sleep& sleep = costs.sleeps[record.level];
    if (next == Phase::asleep) StartCosts::learn(sleep.falling_asleep, took);
    if (next == Phase::serving) StartCosts::learn(sleep.waking, took);
    if (next == Phase::serving) sleep.failures = 0;
    if (next != Phase::asleep && next != Phase::serving && next != Phase::leaving) ++sleep.failures;
    record.placed_at = next == Phase::starting ? std::optional(now) : std::nullopt;
  } else if (next == Phase::serving && record.placed_at) {
    // The first start may have fetched the weights, which no later one does.
    StartCosts::learn(costs.start, costs.start == 0s ? took : now - *record.placed_at);
    record.placed_at.reset();
  }
}

void Scheduler::summarise(const MachineState& state) {
  Summary summary{fixed_ram_of(state)};
  for (const Occupant& occupant : state.occupants) {
    if (occupant.phase == Phase::asleep) ++summary.warm_engines[occupant.model.key];
  }
  summary_.set(std::move(summary));
}

}  // namespace davit::standalone
