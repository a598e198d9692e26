// Repeats queries to the outside world, beside the autoscaler's loop, so that a server that hangs
// holds up no decision. A query that nobody has wanted for a while is dropped.
#pragma once

#include "kube/control_loop.hpp"

namespace davit::controllers::autoscale {

template <class Answer>
class Poller {
 public:
  using Call = std::function<Result<Answer>(const std::stop_token&)>;
  struct Latest {
    // Empty until it has first been asked. An answer that has grown stale has become an error.
    std::optional<Result<Answer>> outcome;
    // Rises with each outcome.
    std::uint64_t serial = 0;
    bool has_ever_answered = false;
  };

  explicit Poller(size_t workers)
      : loop_(queue_, {.name = "poll of", .reconcile = std::bind_front(&Poller::poll, this), .workers = workers}) {}

  // `query_key` must tell it from every other.
  Latest ask(const std::string& query_key, Duration interval, Call call) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = entries_.try_emplace(query_key);
    if (is_new || interval < entry->second.interval) queue_.add({.name = query_key});
    entry->second.call = std::move(call);
    entry->second.interval = interval;
    entry->second.wanted_at = Clock::now();
    Latest latest = entry->second.latest;
    if (latest.outcome && Clock::now() - entry->second.polled_at > 2 * interval + grace_period) {
      latest.outcome = fail(Code::expired, "its last reading is stale");
    }
    return latest;
  }

 private:
  static constexpr Duration grace_period = 15s;

  struct Entry {
    Call call;
    Duration interval{};
    TimePoint wanted_at;
    TimePoint polled_at;
    Latest latest;
  };

  Result<> poll(const ObjectKey& key, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto entry = entries_.find(key.name);
    if (entry == entries_.end()) return {};
    if (Clock::now() - entry->second.wanted_at > grace_period) {
      entries_.erase(entry);
      return {};
    }
    const Call call = entry->second.call;
    lock.unlock();
    Result<Answer> outcome = call(stop);
    lock.lock();
    Latest& latest = entry->second.latest;
    latest = {outcome, latest.serial + 1, latest.has_ever_answered || outcome};
    entry->second.polled_at = Clock::now();
    queue_.add(key, entry->second.interval);
    return {};
  }

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  kube::WorkQueue queue_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::autoscale
