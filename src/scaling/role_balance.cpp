#include "scaling/role_balance.hpp"

#include <algorithm>
#include <cmath>

namespace davit::scaling {
namespace {

// A replica that moves serves nobody while it starts, so the gain must be clear, and have lasted.
constexpr Duration lasting_imbalance = 10s;
constexpr double least_gain = 1.1;
// For the other role's pods to get what has been freed, and after a move that gave them nothing.
constexpr Duration placing_time = 20s;
constexpr Duration futile_move_delay = 5min;
// Shares of the target, between which the mean token gap is no reason to move.
constexpr double easy_gap = 0.33;
constexpr double tight_gap = 0.6;
// Prefill replicas count as in use above the first share of their time, and as full above the second.
constexpr double busy_share = 0.75;
constexpr double full_share = 0.95;

struct Ratio {
  int prefill = 0;
  int decode = 0;
};

// In replicas. Where a role's links are busier than its engines, they count instead.
struct Work {
  double prefill = 0;
  double prefill_on_decoders = 0;
  double decode = 0;
  // As in RoleLoad.
  double token_gap = 0;
};

// A decoder can do both jobs, so prefill keeps only as many replicas as it fills and the token gaps call for. What
// decoding costs is known less well than those, and only keeps prefill from taking what decoders cannot do without.
bool improves_weighed(const Work& work, Ratio from, Ratio to) {
  if (to.prefill < from.prefill) {
    return work.prefill < full_share * to.prefill || (work.token_gap < easy_gap && to.prefill == from.prefill - 1);
  }
  return work.token_gap > tight_gap && work.prefill > busy_share * from.prefill &&
         work.prefill + work.prefill_on_decoders > to.prefill && work.decode < to.decode;
}

// Each role must carry its own work, so the more heavily loaded decides.
double heavier_load(const Work& work, Ratio ratio) {
  return std::max(work.prefill / ratio.prefill, (work.decode + work.prefill_on_decoders) / ratio.decode);
}

// The counts to move to, as the giver's and the taker's. They are the present ones if no others are better.
std::pair<int, int> divide(const GpuUser& giver, const GpuUser& taker) {
  const RoleLoad& prefill = *(giver.is_prefill ? giver : taker).load;
  const RoleLoad& decode = *(giver.is_prefill ? taker : giver).load;
  const Work work{std::max(prefill.prefill_tokens / prefill.prefill_tokens_per_replica, prefill.links),
                  decode.prefill_tokens / prefill.prefill_tokens_per_replica, std::max(decode.decode, decode.links),
                  decode.token_gap};
  const auto ratio_of = [&](std::pair<int, int> counts) {
    return giver.is_prefill ? Ratio{counts.first, counts.second} : Ratio{counts.second, counts.first};
  };
  const std::pair present(giver.placed, taker.placed);
  std::pair best = present;
  for (int kept = giver.placed - 1; kept >= std::max(giver.min_replicas, 1); --kept) {
    const auto gained = static_cast<int>((giver.placed - kept) * giver.gpus / taker.gpus);
    const std::pair other(kept, taker.placed + std::min(gained, taker.unplaced));
    const bool is_better = giver.is_weighed
                               ? improves_weighed(work, ratio_of(present), ratio_of(other))
                               : least_gain * heavier_load(work, ratio_of(other)) < heavier_load(work, ratio_of(best));
    if (other.second > best.second && is_better) best = other;
  }
  return best;
}

// A role with no replica has no load to show, and the model may not work without it.
std::pair<int, int> make_first_room(const GpuUser& giver, const GpuUser& taker) {
  const int kept = giver.placed - static_cast<int>(std::ceil(taker.gpus / giver.gpus));
  return kept >= std::max(giver.min_replicas, giver.is_essential ? 1 : 0) ? std::pair(kept, 1)
                                                                          : std::pair(giver.placed, 0);
}

std::pair<int, int> counts_for(const GpuUser& giver, const GpuUser& taker) {
  const bool may_move = taker.unplaced > 0 && giver.gpus > 0 && taker.gpus > 0 && has_same_gpus(giver, taker);
  if (may_move && taker.placed == 0) return make_first_room(giver, taker);
  return may_move && giver.load && taker.load ? divide(giver, taker) : std::pair(giver.placed, taker.placed);
}

}  // namespace

std::optional<int> RoleBalance::ceiling(const GpuUser& giver, const GpuUser& taker, TimePoint now) {
  if (move_) {
    if (giver.leaving > 0) move_->deadline = now + placing_time;
    const bool is_done = taker.placed >= move_->taker_replicas || taker.unplaced == 0;
    if (!is_done && now < move_->deadline) return move_->ceiling;
    if (!is_done) next_move_at_ = now + futile_move_delay;
    move_.reset();
  }
  const auto [kept, taken] = counts_for(giver, taker);
  if (kept == giver.placed) {
    over_since_.reset();
    return std::nullopt;
  }
  over_since_ = over_since_.value_or(now);
  if (now < std::max(*over_since_ + lasting_imbalance, next_move_at_)) return std::nullopt;
  over_since_.reset();
  move_ = {kept, taken, now + placing_time};
  return move_->ceiling;
}

}  // namespace davit::scaling
