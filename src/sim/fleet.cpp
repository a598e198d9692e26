#include "sim/fleet.hpp"

#include <algorithm>

namespace davit::sim {

Fleet::Fleet(std::vector<VariantSpec> hardware, int room, TimePoint now)
    : hardware_(std::move(hardware)), room_(room), billed_until_(now) {
  for (size_t variant = 0; variant < hardware_.size(); ++variant) {
    for (int i = 0; i < hardware_[variant].initial; ++i) {
      members_.push_back({.variant = variant, .engine = Engine(hardware_[variant].profile), .phase = Phase::ready});
    }
  }
}

void Fleet::resize(const scaling::Counts& counts, TimePoint now) {
  for (Member& member : members_) {
    if (member.is_placed()) cost_ += hardware_[member.variant].price * to_seconds(now - billed_until_) / 3600;
    if (member.phase == Phase::starting && now >= member.ready_at) member.phase = Phase::ready;
    if (member.phase == Phase::draining && !member.is_busy()) member.phase = Phase::off;
  }
  billed_until_ = now;
  for (size_t variant = 0; variant < counts.size(); ++variant) resize_variant(variant, counts[variant]);
  place_pending(now);
}

void Fleet::place_pending(TimePoint now) {
  auto placed = std::ranges::count_if(members_, &Member::is_placed);
  for (Member& member : members_) {
    if (member.phase != Phase::pending || placed >= room_) continue;
    ++placed;
    member.phase = Phase::starting;
    member.ready_at = now + hardware_[member.variant].start_time;
  }
}

void Fleet::resize_variant(size_t variant, int count) {
  std::vector<Member*> live;
  for (Member& member : members_) {
    if (member.variant == variant && member.is_wanted()) {
      live.push_back(&member);
    }
  }
  std::ranges::stable_sort(live, std::greater(), [](const Member* member) {
    return std::tuple(member->phase, member->engine.running() + member->engine.waiting(),
                      -member->ready_at.time_since_epoch());
  });
  for (size_t i = count; i < live.size(); ++i) live[i]->phase = live[i]->is_busy() ? Phase::draining : Phase::off;

  const VariantSpec& kind = hardware_[variant];
  for (auto have = std::ssize(live); have < count; ++have) {
    members_.push_back({.variant = variant, .engine = Engine(kind.profile), .phase = Phase::pending});
  }
}

std::vector<size_t> Fleet::ready(bool is_prefill) const {
  std::vector<size_t> positions;
  for (size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].phase == Phase::ready && hardware_[members_[i].variant].is_prefill == is_prefill) {
      positions.push_back(i);
    }
  }
  return positions;
}

std::vector<scaling::Variant> Fleet::variants() const {
  std::vector<scaling::Variant> variants;
  for (const VariantSpec& kind : hardware_) {
    variants.push_back({kind.name, kind.price, kind.min_replicas, kind.max_replicas});
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    scaling::Variant& variant = variants[member.variant];
    if (member.is_wanted()) ++variant.desired;
    if (member.phase == Phase::pending) ++variant.blocked;
    if (member.phase == Phase::draining) ++variant.leaving;
    if (member.phase != Phase::ready) continue;
    ++variant.ready;
    variant.pods.push_back(std::to_string(i));
    variant.engines.push_back({static_cast<double>(member.engine.running()),
                               static_cast<double>(member.engine.waiting()), member.engine.cache_usage()});
  }
  return variants;
}

}  // namespace davit::sim
