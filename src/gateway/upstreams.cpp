#include "gateway/upstreams.hpp"

namespace davit::gateway {
namespace {

// Uvicorn and llama.cpp close an idle connection after five seconds, and a request sent at that moment is lost.
constexpr Duration max_idle_time = 4s;
constexpr size_t max_idle_per_replica = 512;

bool is_usable(const Upstream& upstream, TimePoint now) {
  return upstream.connection.is_quiet() && now - upstream.idle_since < max_idle_time;
}

}  // namespace

std::unique_ptr<Upstream> IdleUpstreams::take(const std::shared_ptr<Replica>& replica, TimePoint now) {
  const auto shelf = shelves_.find(replica.get());
  if (shelf == shelves_.end()) return nullptr;
  for (auto& upstreams = shelf->second.upstreams; !upstreams.empty();) {
    std::unique_ptr<Upstream> newest = std::move(upstreams.back());
    upstreams.pop_back();
    if (is_usable(*newest, now)) return newest;
  }
  return nullptr;
}

void IdleUpstreams::keep(const std::shared_ptr<Replica>& replica, std::unique_ptr<Upstream> upstream, TimePoint now) {
  if (replica->retired) return;
  const auto [shelf, is_new] = shelves_.try_emplace(replica.get());
  if (is_new) shelf->second.replica = replica;
  upstream->idle_since = now;
  if (shelf->second.upstreams.size() < max_idle_per_replica) shelf->second.upstreams.push_back(std::move(upstream));
}

void IdleUpstreams::sweep(TimePoint now) {
  for (auto& [key, shelf] : shelves_) {
    const std::shared_ptr<Replica> replica = shelf.replica.lock();
    std::erase_if(shelf.upstreams,
                  [&](const auto& upstream) { return !replica || replica->retired || !is_usable(*upstream, now); });
  }
  std::erase_if(shelves_, [](const auto& entry) { return entry.second.upstreams.empty(); });
}

}  // namespace davit::gateway
