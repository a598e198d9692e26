#include "gateway/upstream/connection_pool.hpp"

namespace davit::gateway {
namespace {

// Uvicorn and llama.cpp close an idle connection after five seconds, and a request sent at that moment is lost.
constexpr Duration max_idle_time = 4s;
// Each stream has deadlines of its own.
constexpr Duration http2_write_timeout = 30min;
constexpr size_t max_idle_per_replica = 512;

bool is_usable(const UpstreamConnection& upstream, TimePoint now) {
  return upstream.channel.is_quiet() && now - upstream.idle_since < max_idle_time;
}

bool has_ended(const std::unique_ptr<Http2Connection>& connection) { return connection->session.has_ended(); }

}  // namespace

Http2Connection::Http2Connection(http::EventLoop& loop)
    : channel(loop), session(channel, {.idle_timeout = max_idle_time, .write_timeout = http2_write_timeout}) {}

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

std::shared_ptr<http::Http2Stream> ConnectionPool::open_stream(const Replica& replica) {
  const auto found = multiplexed_.find(&replica);
  if (found == multiplexed_.end()) return nullptr;
  std::erase_if(found->second.connections, has_ended);
  for (const auto& connection : found->second.connections) {
    if (auto stream = connection->session.open_stream()) return stream;
  }
  return nullptr;
}

// The stream comes first, so that closing `channel` ends the wait.
http::Task<http::Io> ConnectionPool::connect_stream(std::shared_ptr<Replica> replica, http::Channel& channel,
                                                    Duration timeout) {
  auto made = std::make_unique<Http2Connection>(loop_);
  channel.connect(made->session.open_stream());
  channel.close_together_with(&made->channel);
  const http::Io connected = co_await made->channel.connect(replica->socket, replica->tls, timeout, max_descriptor_);
  channel.close_together_with(nullptr);
  if (connected != http::Io::ok) co_return connected;
  made->running.emplace(made->session.run(made->input));
  Http2List& list = multiplexed_[replica.get()];
  list.replica = replica;
  list.connections.push_back(std::move(made));
  co_return connected;
}

void ConnectionPool::clear() {
  idle_.clear();
  multiplexed_.clear();
}

void ConnectionPool::sweep(TimePoint now) {
  for (auto& [key, list] : multiplexed_) std::erase_if(list.connections, has_ended);
  std::erase_if(multiplexed_, [](const auto& entry) { return entry.second.connections.empty(); });
  for (auto& [key, idle] : idle_) {
    const std::shared_ptr<Replica> replica = idle.replica.lock();
    std::erase_if(idle.upstreams,
                  [&](const auto& upstream) { return !replica || replica->retired || !is_usable(*upstream, now); });
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.upstreams.empty(); });
}

}  // namespace davit::gateway
