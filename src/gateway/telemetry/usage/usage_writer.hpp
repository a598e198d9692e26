// Stores what a gateway has counted, on a thread of its own, and tells its accounts what all gateways have stored.
#pragma once

#include <thread>

#include "base/atomic_value.hpp"
#include "gateway/auth/accounts.hpp"
#include "gateway/telemetry/usage/usage_counter.hpp"
#include "usage/journal.hpp"

namespace davit::gateway {

class UsageWriter {
 public:
  // All of it must outlive the writer.
  struct Context {
    const AtomicValue<RouteTable>& routes;
    Accounts& accounts;
    const PeerOutbox& outbox;
  };

  // It first reads what has been spent, so that a restart opens no budget.
  UsageWriter(std::unique_ptr<usage::Store> store, Context context);
  // Stores what is left.
  ~UsageWriter();

  [[nodiscard]] UsageCounter& counter() { return counter_; }
  // To be called each second, by a thread that never waits for the store.
  void note_running();
  void write(metrics::TextEncoder& page) const;

 private:
  void run(const std::stop_token& stop);
  Result<> store_counts();
  Result<> keep_up(TimePoint now);
  Result<> read_spending();
  void note(const Result<>& outcome);

  std::unique_ptr<usage::Store> store_;
  Context context_;
  UsageCounter counter_;
  usage::JournalWriter journal_{*store_};
  TimePoint stored_at_ = Clock::now();
  TimePoint merge_due_;
  bool has_read_spending_ = false;
  // As logged.
  std::set<std::string> damaged_;
  usage::Day tidied_on_;
  // The epoch while all is well.
  std::atomic<TimePoint> failing_since_;
  std::jthread thread_;
};

}  // namespace davit::gateway
