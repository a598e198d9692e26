#include "standalone/scheduler/placement.hpp"

#include <algorithm>
#include <list>
#include <ranges>
#include <utility>

#include "base/quantity.hpp"
#include "standalone/scheduler/victims.hpp"

namespace davit::standalone {
namespace {

// By then the autoscaler has heard of a new model, which until then seems as if it could never sleep.
constexpr Duration claim_time = 3s;

using Occupants = std::vector<const Occupant*>;
using FootprintOf = const Footprint& (*)(const Occupant*);

const Footprint& at_present(const Occupant* occupant) { return occupant->holds; }

const Footprint& once_settled(const Occupant* occupant) {
  return occupant->is_warm() ? occupant->keeps : occupant->holds;
}

std::uint64_t ram_of(const Occupants& occupants, FootprintOf footprint_of) {
  std::uint64_t ram = 0;
  for (const Occupant* occupant : occupants) ram += footprint_of(occupant).ram;
  return ram;
}

std::uint64_t ram_left(std::uint64_t ram, const Occupants& occupants, FootprintOf footprint_of) {
  return ram - std::min(ram, ram_of(occupants, footprint_of));
}

Occupants without(Occupants occupants, const std::string& id) {
  std::erase_if(occupants, [&](const Occupant* occupant) { return occupant->id == id; });
  return occupants;
}

Occupants fixed_among(const Occupants& occupants) {
  Occupants fixed;
  std::map<ObjectKey, int> replicas;
  for (const Occupant* occupant : occupants) {
    const Model& model = occupant->model;
    if (occupant->is_replica() && (!model.claim || ++replicas[model.key] <= model.claim->min_replicas)) {
      fixed.push_back(occupant);
    }
  }
  return fixed;
}

class Planner {
 public:
  Planner(const MachineState& state, TimePoint now) : state_(state), now_(now) {
    for (const Occupant& occupant : state.occupants) {
      present_.push_back(&occupant);
      if (occupant.phase != Phase::leaving) settled_.push_back(&occupant);
    }
  }

  PlacementPlan plan() && {
    std::vector<const Waiter*> waiters;
    for (const Waiter& waiter : state_.waiters) waiters.push_back(&waiter);
    std::ranges::stable_sort(waiters, {}, [](const Waiter* waiter) {
      return std::tuple(!waiter->is_successor, !waiter->is_urgent(), -waiter->model.priority(), waiter->since);
    });
    // One that no request waits for keeps the room that is made for it. The first that is overtaken goes next.
    bool has_overtaken = false;
    for (const Waiter* waiter : waiters) {
      const bool may_be_promoted = !waiter->is_urgent() && is_owed_turn(*waiter, settled_);
      PlacementPlan::Placement& placement = plan_.placements.emplace_back(place(*waiter));
      if (placement.footprint) {
        has_overtaken |= !waiter->is_successor && waiter->model.has_waiting_requests();
      } else if (may_be_promoted) {
        placement.promotes = placement.is_room_coming || std::exchange(has_overtaken, false);
      }
    }
    for (const Victim& victim : rank_warm_engines(settled_)) {
      if (ram_of(settled_, once_settled) > state_.ram) evict({victim.occupant});
    }
    return std::move(plan_);
  }

 private:
  // What a waiter needs, and the GPUs on which it may have that.
  struct Need {
    const Waiter& waiter;
    std::vector<Gpu> gpus;
    std::uint64_t ram = 0;
  };

  // RAM is only an estimate. A pod that would not fit it even if every other model slept takes what there is.
  [[nodiscard]] Need need_of(const Waiter& waiter) const {
    Need need{waiter, state_.gpus, waiter.ram};
    const std::uint64_t most = ram_left(state_.ram, fixed_among(settled_), once_settled);
    if (now_ - waiter.since >= claim_time) need.ram = std::min(need.ram, most);
    if (const Occupant* engine = engine_of(waiter)) {
      const Strings& own = engine->holds.gpus.indexes;
      std::erase_if(need.gpus, [&](const Gpu& gpu) { return std::ranges::count(own, gpu.index) == 0; });
    }
    return need;
  }

  [[nodiscard]] const Occupant* engine_of(const Waiter& waiter) const {
    const auto engine = std::ranges::find(present_, waiter.warm_engine, &Occupant::id);
    return waiter.warm_engine.empty() || engine == present_.end() ? nullptr : *engine;
  }

  static Result<GpuGrant> fit_gpus(const Need& need, const Occupants& others, FootprintOf footprint_of) {
    std::vector<GpuGrant> granted;
    for (const Occupant* other : others) granted.push_back(footprint_of(other).gpus);
    return assign_gpus(*need.waiter.pod, need.gpus, granted);
  }

  [[nodiscard]] Result<Footprint> fit(const Need& need, const Occupants& others, FootprintOf footprint_of) const {
    GpuGrant grant = TRY(fit_gpus(need, others, footprint_of));
    const std::uint64_t free = ram_left(state_.ram, others, footprint_of);
    if (need.ram <= free) return Footprint{std::move(grant), need.waiter.ram};
    return fail(Code::unavailable, "Insufficient memory: the pod needs {}, which other models hold",
                format_bytes(need.waiter.ram));
  }

  // The first of `ranked` with which it fits, less those that it fits without. Empty if all would not do.
  [[nodiscard]] std::optional<std::vector<Victim>> choose(const Need& need, Occupants rest,
                                                          std::span<const Victim> ranked) const {
    size_t taken = 0;
    for (; !fit(need, rest, once_settled); ++taken) {
      if (taken == ranked.size()) return std::nullopt;
      std::erase(rest, ranked[taken].occupant);
    }
    std::vector<Victim> victims;
    for (const Victim& victim : ranked.first(taken) | std::views::reverse) {
      rest.push_back(victim.occupant);
      if (fit(need, rest, once_settled)) continue;
      rest.pop_back();
      victims.push_back(victim);
    }
    return victims;
  }

  PlacementPlan::Placement place(const Waiter& waiter) {
    const Need need = need_of(waiter);
    const Occupant* engine = engine_of(waiter);
    const Occupants others = without(settled_, waiter.warm_engine);
    Result<Footprint> footprint = fit(need, others, once_settled);
    if (!footprint) return {&waiter, footprint, make_room(need, others)};

    // It must fit beside what is still leaving, and keep off the GPUs that are reserved.
    const Footprint once_free = *footprint;
    Occupants present = without(present_, waiter.warm_engine);
    footprint = fit(need, present, at_present);
    present.insert(present.end(), reserved_.begin(), reserved_.end());
    const Result<GpuGrant> grant = fit_gpus(need, present, at_present);
    if (footprint && !grant) footprint = fail(grant.error());
    if (engine != nullptr && engine->phase != Phase::asleep) {
      footprint = fail(Code::unavailable, "its engine is still falling asleep");
    }
    if (!footprint) {
      reserve(waiter, once_free, others);
      return {&waiter, footprint, true};
    }
    footprint->gpus = *grant;
    present_ = without(present_, waiter.warm_engine);
    present_.push_back(settle(waiter, *footprint, others));
    return {&waiter, footprint};
  }

  // Whether it is on its way. Nothing is taken until all that is needed can be.
  bool make_room(const Need& need, Occupants others) {
    const Waiter& waiter = need.waiter;
    const std::optional<std::vector<Victim>> victims = choose(need, others, rank_victims(waiter, others, now_));
    const bool are_due = victims && std::ranges::all_of(*victims, &Victim::is_due);
    // A start on GPUs that are free is better than taking turns on those of its engine.
    const Occupant* engine = engine_of(waiter);
    if (!are_due && engine != nullptr && fit({waiter, state_.gpus, need.ram}, others, once_settled)) {
      evict({engine, &waiter});
      return true;
    }
    if (!victims) return false;
    const bool lacks_gpus = !fit_gpus(need, others, once_settled);
    for (const Victim& victim : *victims) {
      if (are_due) evict({victim.occupant, &waiter, lacks_gpus});
      std::erase(others, victim.occupant);
    }
    reserve(waiter, *fit(need, others, once_settled), others);
    return are_due;
  }

  void evict(const PlacementPlan::Eviction& eviction) {
    plan_.evictions.push_back(eviction);
    std::erase(settled_, eviction.occupant);
  }

  const Occupant* settle(const Waiter& waiter, const Footprint& footprint, const Occupants& others) {
    settled_ = others;
    return settled_.emplace_back(&newcomers_.emplace_back(
        Occupant{.id = waiter.pod->metadata.uid, .model = waiter.model, .phase = Phase::pending, .holds = footprint}));
  }

  void reserve(const Waiter& waiter, const Footprint& footprint, const Occupants& others) {
    reserved_.push_back(settle(waiter, footprint, others));
  }

  const MachineState& state_;
  TimePoint now_;
  // Who has room now, and who will once all that has been planned so far has happened.
  Occupants present_;
  Occupants settled_;
  Occupants reserved_;
  std::list<Occupant> newcomers_;
  PlacementPlan plan_;
};

}  // namespace

PlacementPlan plan_placement(const MachineState& state, TimePoint now) { return Planner(state, now).plan(); }

std::uint64_t fixed_ram_of(const MachineState& state) {
  Occupants all;
  for (const Occupant& occupant : state.occupants) all.push_back(&occupant);
  return ram_of(fixed_among(all), at_present);
}

}  // namespace davit::standalone
