#include "gateway/upstream/connection_pool.hpp"

namespace davit::gateway {
namespace {

// Uvicorn and llama.cpp close an idle connection after five seconds, and a request sent at that moment is lost.
constexpr Duration max_idle_time = 4s;
constexpr size_t max_idle_per_replica = 512;

bool is_usable(const UpstreamConnection& upstream, TimePoint now) {
  return upstream.channel.is_quiet() && now - upstream.idle_since < max_idle_time;
}

}  // namespace

std::unique_ptr<UpstreamConnection> ConnectionPool::take(const std::shared_ptr<Replica>& replica, TimePoint now) {
  const auto idle = idle_.find(replica.get());
  if (idle == idle_.end()) return nullptr;
  for (auto& upstreams = idle->second.upstreams; !upstreams.empty();) {
    std::unique_ptr<UpstreamConnection> newest = std::move(upstreams.back());
    upstreams.pop_back();
    if (is_usable(*newest, now)) return newest;
  }
  return nullptr;
}

void ConnectionPool::keep(const std::shared_ptr<Replica>& replica, std::unique_ptr<UpstreamConnection> upstream,
                          TimePoint now) {
  if (replica->retired) return;
  const auto [idle, is_new] = idle_.try_emplace(replica.get());
  if (is_new) idle->second.replica = replica;
  upstream->idle_since = now;
  if (idle->second.upstreams.size() < max_idle_per_replica) idle->second.upstreams.push_back(std::move(upstream));
}

void ConnectionPool::sweep(TimePoint now) {
  for (auto& [key, idle] : idle_) {
    const std::shared_ptr<Replica> replica = idle.replica.lock();
    std::erase_if(idle.upstreams,
                  [&](const auto& upstream) { return !replica || replica->retired || !is_usable(*upstream, now); });
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.upstreams.empty(); });
}

}  // namespace davit::gateway
