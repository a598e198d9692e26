#include "sim/fleet.hpp"

#include <algorithm>

namespace davit::sim {

Fleet::Fleet(std::vector<VariantSpec> hardware, TimePoint now) : hardware_(std::move(hardware)), billed_until_(now) {
  for (size_t variant = 0; variant < hardware_.size(); ++variant) {
    for (int i = 0; i < hardware_[variant].initial; ++i) {
      members_.push_back({.variant = variant, .engine = Engine(hardware_[variant].profile), .phase = Phase::ready});
    }
  }
}

void Fleet::resize(const scaling::Counts& counts, TimePoint now) {
  for (Member& member : members_) {
    if (member.phase != Phase::off) cost_ += hardware_[member.variant].price * to_seconds(now - billed_until_) / 3600;
    if (member.phase == Phase::starting && now >= member.ready_at) member.phase = Phase::ready;
    if (member.phase == Phase::draining && !member.step) member.phase = Phase::off;
  }
  billed_until_ = now;
  for (size_t variant = 0; variant < counts.size(); ++variant) resize_variant(variant, counts[variant], now);
}

void Fleet::resize_variant(size_t variant, int count, TimePoint now) {
  std::vector<Member*> live;
  for (Member& member : members_) {
    if (member.variant == variant && (member.phase == Phase::starting || member.phase == Phase::ready)) {
      live.push_back(&member);
    }
  }
  std::ranges::stable_sort(live, std::greater(), [](const Member* member) {
    return std::tuple(member->phase, member->engine.running() + member->engine.waiting(),
                      -member->ready_at.time_since_epoch());
  });
  for (size_t i = count; i < live.size(); ++i) live[i]->phase = live[i]->step ? Phase::draining : Phase::off;

  const VariantSpec& kind = hardware_[variant];
  for (auto have = std::ssize(live); have < count; ++have) {
    members_.push_back({.variant = variant,
                        .engine = Engine(kind.profile),
                        .phase = Phase::starting,
                        .ready_at = now + kind.start_time});
  }
}

std::vector<size_t> Fleet::ready() const {
  std::vector<size_t> positions;
  for (size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].phase == Phase::ready) positions.push_back(i);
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
    if (member.phase == Phase::starting || member.phase == Phase::ready) ++variant.desired;
    if (member.phase != Phase::ready) continue;
    ++variant.ready;
    variant.pods.push_back(std::to_string(i));
    variant.engines.push_back({static_cast<double>(member.engine.running()),
                               static_cast<double>(member.engine.waiting()), member.engine.cache_usage()});
  }
  return variants;
}

}  // namespace davit::sim
