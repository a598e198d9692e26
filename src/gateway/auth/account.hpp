// What a key, a signed-in caller or a team has used of its limits, in this gateway and in its peers.
#pragma once

#include <memory>
#include <mutex>

#include "gateway/auth/account_report.hpp"
#include "gateway/auth/rate_limit_headers.hpp"
#include "gateway/auth/reservations.hpp"
#include "gateway/auth/token_bucket.hpp"
#include "gateway/peer_outbox.hpp"
#include "gateway/request/local_reply.hpp"

namespace davit::gateway {

// The code of a refusal that waiting may mend: open requests have reserved all that is left of a budget.
inline constexpr std::string_view budget_reserved_code = "budget_reserved";

// What a request that needs a model is expected to use.
struct Estimate {
  // They are charged to the minute's limit at once, so that a burst of long prompts cannot all slip in.
  std::uint64_t prompt_tokens = 0;
  // The most, which is reserved of budgets. It may be infinite.
  Amount most;
};

class Permit;

class Account : public std::enable_shared_from_this<Account> {
 public:
  // Of this gateway alone. The first two are since it started.
  struct Totals {
    std::uint64_t requests = 0;
    std::uint64_t tokens = 0;
    std::uint32_t in_flight = 0;
  };

  struct Status {
    Limits limits;
    usage::Spending spending;
    double requests_left = 0;
    double tokens_left = 0;
  };

  // `outbox` is null for an account that no peer knows.
  Account(std::string id, PeerOutbox* outbox) : id_(std::move(id)), outbox_(outbox) {}

  void set_limits(const Limits& limits);
  [[nodiscard]] bool has_budget() const { return has_budget_; }

  // Without an estimate the request needs no model, and only the limit on requests a minute can refuse it.
  // `own` takes the place of the account's limits, for a subject whose tokens may match different rules.
  HttpResult<Permit> acquire(const std::optional<Estimate>& estimate, RateLimitHeaders& headers, TimePoint now,
                             const Limits* own = nullptr);
  // Whether it is at its limit of requests at once only with those of its peers.
  [[nodiscard]] bool is_filled_by_peers() const;
  // To be called before the request's permit goes, so that its budget is never seen with neither.
  void charge(const usage::Counts& used);
  // Takes in what is stored, which may be more than this gateway has seen.
  void raise_to(const usage::Spending& stored);
  [[nodiscard]] Totals totals() const;
  [[nodiscard]] Status status(TimePoint now, const Limits* own = nullptr);

  // What has changed since the last call.
  AccountReport take_report();
  // For a peer that has just begun to listen; empty if there is nothing to tell.
  std::optional<AccountReport> restate(TimePoint now);
  // `before` is from the same peer's last report.
  void apply(const AccountReport& report, const Held& before, TimePoint now);

  // Requests that wait for a reservation.
  std::atomic<size_t> waiting = 0;

 private:
  friend class Permit;

  void use_limits(const Limits* own);
  HttpResult<> check_rates(bool needs_model);
  HttpResult<> check_budgets(TimePoint now);
  void describe(RateLimitHeaders& headers) const;
  void release(const Permit& permit, TimePoint now);
  void spend(double requests, double tokens, TimePoint now);
  // Null if no peer listens.
  AccountReport* note_for_peers();
  [[nodiscard]] std::string subject() const;
  [[nodiscard]] bool is_at_concurrency_limit() const;
  [[nodiscard]] routing::Share share() const { return outbox_ == nullptr ? routing::Share() : outbox_->share.load(); }
  [[nodiscard]] double weight_against(std::uint32_t limit) const;

  const std::string id_;
  PeerOutbox* const outbox_;
  std::atomic<bool> has_budget_ = false;
  mutable std::mutex mutex_;
  Limits limits_;
  // At which the buckets fill. A token without such a limit leaves them as they are, so that it empties neither.
  Rates rates_;
  Totals totals_;
  std::atomic<std::uint64_t> peers_in_flight_ = 0;
  TokenBucket requests_;
  TokenBucket tokens_;
  usage::Spending spending_;
  Reservations reservations_;
  // Not null while the outbox holds this account.
  std::unique_ptr<AccountReport> unreported_;
};

// One request's share of an account's limits, for as long as it lives.
class Permit {
 public:
  Permit() = default;
  Permit(Permit&&) = default;
  ~Permit();

  // What the request really used. Without this call, it used nothing.
  void settle(const usage::Counts& used) { used_ = Amount::of(used); }
  // For a request that another account has refused, which then does not count at all.
  void cancel() { is_cancelled_ = true; }

 private:
  friend class Account;

  std::shared_ptr<Account> account_;
  std::uint64_t charged_tokens_ = 0;
  Amount reserved_;
  TimePoint reserved_at_;
  Amount used_;
  bool is_cancelled_ = false;
};

}  // namespace davit::gateway
