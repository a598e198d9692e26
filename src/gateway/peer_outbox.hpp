// What a gateway has yet to tell its peers. A request only leaves a note here, and another thread sends it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "routing/update.hpp"

namespace davit::gateway {

class Account;

// A place that a peer holds may have been given up already, with the news on its way. So a request that finds the last
// one taken waits this long before it is refused.
inline constexpr Duration peer_news_allowance = 50ms;

class PeerOutbox {
 public:
  struct PoolNotes {
    std::vector<routing::Update> updates;
    bool wants_advance = false;
  };
  struct Notes {
    // By the pool's id.
    std::unordered_map<std::uint64_t, PoolNotes> pools;
    // Those that have something to report.
    std::vector<std::shared_ptr<Account>> accounts;

    [[nodiscard]] bool empty() const { return pools.empty() && accounts.empty(); }
  };

  // One pool's way in.
  class Link final : public routing::PeerLink {
   public:
    Link(PeerOutbox& outbox, std::uint64_t pool) : outbox_(outbox), pool_(pool) {}

    [[nodiscard]] bool has_listeners() const override { return outbox_.listeners > 0; }
    void publish(routing::Update update) override {
      outbox_.add([&](Notes& notes) { notes.pools[pool_].updates.push_back(std::move(update)); });
    }
    void request_advance() override {
      outbox_.add([&](Notes& notes) { notes.pools[pool_].wants_advance = true; });
    }

   private:
    PeerOutbox& outbox_;
    std::uint64_t pool_;
  };

  void add(std::shared_ptr<Account> account) {
    add([&](Notes& notes) { notes.accounts.push_back(std::move(account)); });
  }

  // False if it was stopped before there were any notes.
  bool wait(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return filled_.wait(lock, stop, [this] { return !notes_.empty(); });
  }

  Notes take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(notes_, {});
  }

  // How many peers listen. Without any, no update need be made.
  std::atomic<size_t> listeners = 0;
  // What this gateway and the peers that it hears may use of each limit.
  std::atomic<routing::Share> share;

 private:
  void add(const std::invocable<Notes&> auto& change) {
    const std::scoped_lock lock(mutex_);
    if (notes_.empty()) filled_.notify_one();
    change(notes_);
  }

  std::mutex mutex_;
  std::condition_variable_any filled_;
  Notes notes_;
};

}  // namespace davit::gateway
