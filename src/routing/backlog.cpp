#include "routing/backlog.hpp"

#include <algorithm>

namespace davit::routing {

void Backlog::add_watched(std::uint64_t id, double tokens, TimePoint now) {
  if (watched_.empty()) began_ = now;
  watched_.push_back({id, tokens});
  watched_tokens_ += tokens;
}

void Backlog::remove_watched(std::uint64_t id, bool finished, TimePoint now) {
  const auto item = std::ranges::lower_bound(watched_, id, {}, &Item::id);
  if (finished || item == watched_.begin()) began_ = now;
  watched_tokens_ = watched_.size() == 1 ? 0 : watched_tokens_ - item->tokens;
  watched_.erase(item);
}

void Backlog::add_unwatched(double tokens, double cost, TimePoint now) {
  unwatched_tokens_ = unwatched_left(cost, now) + tokens;
  unwatched_at_ = now;
}

void Backlog::limit_unwatched(double tokens, double cost, TimePoint now) {
  unwatched_tokens_ = std::min(unwatched_left(cost, now), tokens);
  unwatched_at_ = now;
}

// While the oldest has no first byte, those behind it have not begun, however long that takes.
double Backlog::watched_left(double cost, TimePoint now) const {
  if (watched_.empty()) return 0;
  return watched_tokens_ - std::clamp(to_seconds(now - began_) / cost, 0.0, watched_.front().tokens);
}

double Backlog::unwatched_left(double cost, TimePoint now) const {
  return std::max(0.0, unwatched_tokens_ - std::max(0.0, to_seconds(now - unwatched_at_)) / cost);
}

}  // namespace davit::routing
