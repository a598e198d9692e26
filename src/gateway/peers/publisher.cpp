#include "gateway/peers/publisher.hpp"

#include "base/log.hpp"

namespace davit::gateway {
namespace {

// A listener that has this much unsent is dropped, and begins again.
constexpr size_t max_unsent_bytes = size_t{32} << 20;
constexpr Duration longest_farewell = 500ms;

}  // namespace

PeerPublisher::PeerPublisher(const PeerContext& context)
    : context_(context), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void PeerPublisher::run(const std::stop_token& stop) {
  while (!stop.stop_requested() && context_.outbox.wait(stop)) {
    const TimePoint began = Clock::now();
    std::unique_lock lock(mutex_);
    flush();
    lock.unlock();
    changed_.notify_all();
    std::this_thread::sleep_until(began + routing::exchange_interval);
  }
}

// The caller holds the lock, which keeps batches in order.
void PeerPublisher::flush() {
  PeerOutbox::Notes notes = context_.outbox.take();
  const auto table = context_.routes.get();
  PeerMessage message;
  for (auto& [id, pool] : notes.pools) {
    message.pools.push_back({id, std::move(pool.updates)});
    if (pool.wants_advance && table && table->pools_by_id.contains(id)) table->pools_by_id.at(id)->advance();
  }
  for (const auto& account : notes.accounts) message.accounts.push_back(account->take_report());
  const std::string bytes = writer_.write(message, Clock::now());
  for (Listener& listener : listeners_) {
    listener.is_behind = listener.is_behind || listener.unsent.size() > max_unsent_bytes;
    if (!listener.is_behind) listener.unsent += bytes;
  }
}

void PeerPublisher::stream(http::Responder& responder, http::Headers headers, std::string_view caller) {
  std::unique_lock lock(mutex_);
  if (listeners_.size() >= max_peers) {
    lock.unlock();
    return responder.send(429, "text/plain", fmt::format("it has {} peers already\n", max_peers));
  }
  const auto listener = listeners_.emplace(listeners_.end());
  ++context_.outbox.listeners;
  // Pools state their requests again to every listener, in order with their other updates. The rest ignore that.
  for (const auto& [id, pool] : context_.routes.get()->pools_by_id) pool->republish();
  flush();
  const std::string history = std::exchange(listener->unsent, {}) + writer_.write(restate(), Clock::now());
  changed_.notify_all();
  lock.unlock();

  responder.begin("application/octet-stream", std::move(headers));
  if (send_learned(responder) && responder.write(history)) relay(*listener, responder);

  lock.lock();
  if (listener->is_behind) log::warning("dropped the peer at {}: it does not keep up", caller);
  --context_.outbox.listeners;
  listeners_.erase(listener);
  changed_.notify_all();
}

// A replica at a time, so that no pool is locked for long.
bool PeerPublisher::send_learned(http::Responder& responder) const {
  PeerMessageWriter writer;
  const auto send = [&](PeerMessage::Pool pool) {
    PeerMessage message;
    message.pools.push_back(std::move(pool));
    return responder.write(writer.write(message, Clock::now()));
  };
  const auto table = context_.routes.get();
  for (const auto& [id, pool] : table->pools_by_id) {
    const routing::LearnedPool learned = pool->learned();
    if (learned.traffic.dispatches == 0) continue;
    if (!send({.id = id, .learned = learned})) return false;
    for (const PoolMember& member : pool->members()) {
      for (const auto& replica : member.replicas) {
        const std::optional<routing::LearnedReplica> known = pool->learned(*replica);
        if (known && !send({.id = id, .replicas = {*known}})) return false;
      }
    }
  }
  return true;
}

PeerMessage PeerPublisher::restate() const {
  PeerMessage message{.ends_history = true};
  for (const auto& account : context_.accounts.all()) {
    if (const std::optional<AccountReport> report = account->restate(Clock::now())) message.accounts.push_back(*report);
  }
  return message;
}

void PeerPublisher::relay(Listener& listener, http::Responder& responder) {
  std::string bytes;
  for (bool is_last = false; !is_last; bytes.clear()) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, peer_heartbeat_interval, [&] { return is_closed_ || !listener.unsent.empty(); });
      if (listener.is_behind) return;
      bytes.swap(listener.unsent);
      is_last = is_closed_;
      if (bytes.empty() || is_last) bytes += writer_.write({.is_leaving = is_last}, Clock::now());
    }
    if (!responder.write(bytes)) return;
  }
}

void PeerPublisher::close() {
  std::unique_lock lock(mutex_);
  flush();
  is_closed_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, longest_farewell, [this] { return listeners_.empty(); });
}

}  // namespace davit::gateway
