#include "gateway/auth/account.hpp"

#include <cmath>

namespace davit::gateway {
namespace {

int whole_seconds(Duration wait) { return static_cast<int>(std::ceil(to_seconds(wait))); }

}  // namespace

void Account::set_limits(const Limits& limits) {
  const std::scoped_lock lock(mutex_);
  limits_ = limits;
  rates_ = {limits.requests_per_minute, limits.tokens_per_minute};
  has_budget_ = !limits.budgets.empty();
}

void Account::use_limits(const Limits* own) {
  if (own == nullptr) return;
  limits_ = *own;
  rates_.default_to(std::exchange(rates_, {own->requests_per_minute, own->tokens_per_minute}));
  has_budget_ = has_budget_ || !own->budgets.empty();
}

HttpResult<Permit> Account::acquire(const std::optional<Estimate>& estimate, RateLimitHeaders& headers, TimePoint now,
                                    const Limits* own) {
  const std::scoped_lock lock(mutex_);
  if (!limits_.fault.empty()) {
    return refuse(403, "limits_unreadable", "{} has limits that cannot be read: {}", subject(), limits_.fault);
  }
  use_limits(own);
  spend(0, 0, now);
  HttpResult<> allowed = estimate && !limits_.budgets.empty() ? check_budgets(now) : HttpResult<>();
  if (allowed) allowed = check_rates(estimate.has_value());
  if (!allowed) {
    describe(headers);
    return std::unexpected(std::move(allowed.error()));
  }

  Permit permit;
  permit.account_ = shared_from_this();
  if (estimate) permit.charged_tokens_ = estimate->prompt_tokens;
  if (estimate && !limits_.budgets.empty()) {
    for (const Budget& budget : limits_.budgets) {
      double& reserved = permit.reserved_.*budget.unit;
      reserved = std::max(reserved, std::min(estimate->most.*budget.unit, budget.limit));
    }
    permit.reserved_at_ = reservations_.reserve(permit.reserved_);
  }
  ++totals_.in_flight;
  spend(1, static_cast<double>(permit.charged_tokens_), now);
  if (AccountReport* report = note_for_peers()) {
    ++report->requests;
    report->tokens += static_cast<std::int64_t>(permit.charged_tokens_);
  }
  describe(headers);
  return permit;
}

HttpResult<> Account::check_rates(bool needs_model) {
  const auto over = [this](std::uint32_t limit, std::string_view unit, Duration wait) {
    return std::unexpected(LocalReply{429, "rate_limit_exceeded",
                                      fmt::format("{} is at its limit of {} {}", subject(), limit, unit),
                                      whole_seconds(wait)});
  };
  if (needs_model && is_at_concurrency_limit()) return over(limits_.max_concurrency, "at once", 1s);
  if (const Duration wait = requests_.wait_for(weight_against(rates_.requests));
      limits_.requests_per_minute > 0 && wait > 0s) {
    return over(limits_.requests_per_minute, "requests a minute", wait);
  }
  if (const Duration wait = tokens_.wait_for(1); needs_model && limits_.tokens_per_minute > 0 && wait > 0s) {
    return over(limits_.tokens_per_minute, "tokens a minute", wait);
  }
  return {};
}

HttpResult<> Account::check_budgets(TimePoint now) {
  const WallTime time = WallClock::now();
  const Amount reserved = reservations_.presumed(share(), now);
  const Budget* spent = nullptr;
  const Budget* taken = nullptr;
  for (const Budget& budget : limits_.budgets) {
    const double left = budget.limit - Amount::of(spending_.in(budget.period, time)).*budget.unit;
    if (left <= 0 && (spent == nullptr || spent->period < budget.period)) spent = &budget;
    if (left <= reserved.*budget.unit) taken = &budget;
  }
  if (spent != nullptr) {
    const std::optional<WallTime> renewal = spent->renewal(time);
    return std::unexpected(LocalReply{429, insufficient_quota_code,
                                      fmt::format("{} has spent its budget of {}, which {}", subject(), spent->text,
                                                  renewal ? "renews at " + format_time(*renewal) : "does not renew"),
                                      renewal ? whole_seconds(*renewal - time) : 0});
  }
  if (taken == nullptr) return {};
  return refuse(429, budget_reserved_code,
                "requests in progress may spend all that {} has left of {}; a lower max_tokens reserves less",
                subject(), taken->text);
}

void Account::describe(RateLimitHeaders& headers) const {
  const auto of_minute = [](std::uint32_t limit, const TokenBucket& bucket) -> RateLimitHeaders::Limit {
    if (limit == 0) return {};
    return {static_cast<double>(limit), limit - bucket.spent(), bucket.wait_for(limit)};
  };
  headers.requests.tighten(of_minute(limits_.requests_per_minute, requests_));
  headers.tokens.tighten(of_minute(limits_.tokens_per_minute, tokens_));
  for (const Budget& budget : limits_.budgets) {
    if (budget.unit != &Amount::tokens) continue;
    const WallTime now = WallClock::now();
    const std::optional<WallTime> renewal = budget.renewal(now);
    headers.tokens.tighten({budget.limit, budget.limit - Amount::of(spending_.in(budget.period, now)).tokens,
                            renewal ? std::optional(*renewal - now) : std::nullopt});
  }
}

void Account::charge(const usage::Counts& used) {
  const std::scoped_lock lock(mutex_);
  spending_.add(used, WallClock::now());
  if (AccountReport* report = note_for_peers()) report->used += used;
}

void Account::raise_to(const usage::Spending& stored) {
  const std::scoped_lock lock(mutex_);
  spending_.raise_to(stored);
}

void Account::release(const Permit& permit, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const auto used = static_cast<std::uint64_t>(permit.used_.tokens);
  const auto correction = static_cast<std::int64_t>(used - permit.charged_tokens_);
  const int requests = permit.is_cancelled_ ? -1 : 0;
  totals_.requests += 1 + requests;
  totals_.tokens += used;
  if (permit.reserved_at_ != TimePoint()) reservations_.release(permit.reserved_, permit.reserved_at_, permit.used_);
  if (--totals_.in_flight == 0) reservations_.clear_own();
  spend(requests, static_cast<double>(correction), now);
  if (AccountReport* report = note_for_peers()) {
    report->requests += requests;
    report->tokens += correction;
  }
}

void Account::spend(double requests, double tokens, TimePoint now) {
  requests_.refill(rates_.requests, now);
  requests_.spend(requests * weight_against(rates_.requests));
  tokens_.refill(rates_.tokens, now);
  tokens_.spend(tokens * weight_against(rates_.tokens));
}

std::string Account::subject() const {
  if (!id_.starts_with(usage::team_account_prefix)) return "this key";
  return "the team " + id_.substr(usage::team_account_prefix.size());
}

// Gateways that are not heard are taken to spend as much as those that are. The buckets so always stand for the whole
// limit, and nothing is gained or lost when the share changes.
double Account::weight_against(std::uint32_t limit) const {
  return limit == 0 ? 0 : static_cast<double>(limit) / share().of(limit);
}

bool Account::is_at_concurrency_limit() const {
  return limits_.max_concurrency > 0 && totals_.in_flight + peers_in_flight_ >= share().of(limits_.max_concurrency);
}

bool Account::is_filled_by_peers() const {
  if (peers_in_flight_ == 0) return false;
  const std::scoped_lock lock(mutex_);
  return is_at_concurrency_limit();
}

Account::Totals Account::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

Account::Status Account::status(TimePoint now, const Limits* own) {
  const std::scoped_lock lock(mutex_);
  use_limits(own);
  spend(0, 0, now);
  return {limits_, spending_, limits_.requests_per_minute - requests_.spent(),
          limits_.tokens_per_minute - tokens_.spent()};
}

AccountReport* Account::note_for_peers() {
  if (!unreported_ && outbox_ != nullptr && outbox_->listeners > 0) {
    unreported_ = std::make_unique<AccountReport>();
    outbox_->add(shared_from_this());
  }
  return unreported_.get();
}

AccountReport Account::take_report() {
  const std::scoped_lock lock(mutex_);
  AccountReport report = unreported_ ? *std::exchange(unreported_, nullptr) : AccountReport();
  report.id = id_;
  report.rates = rates_;
  report.held = {totals_.in_flight, reservations_.own()};
  return report;
}

std::optional<AccountReport> Account::restate(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  spend(0, 0, now);
  AccountReport report{.id = id_,
                       .held = {totals_.in_flight, reservations_.own()},
                       .rates = rates_,
                       .spent_requests = static_cast<std::uint64_t>(std::llround(requests_.spent())),
                       .spent_tokens = static_cast<std::uint64_t>(std::llround(tokens_.spent()))};
  // What waits in the outbox would be counted twice. Stored usage brings the peer up to date.
  if (!unreported_ || unreported_->used == usage::Counts()) report.spending = spending_;
  const bool has_news = totals_.in_flight + report.spent_requests + report.spent_tokens > 0 || has_budget_;
  return has_news ? std::optional(report) : std::nullopt;
}

void Account::apply(const AccountReport& report, const Held& before, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  rates_.default_to(report.rates);
  peers_in_flight_ = peers_in_flight_ - before.in_flight + report.held.in_flight;
  reservations_.peers.add(report.held.reserved);
  reservations_.peers.add(before.reserved, -1);
  if (peers_in_flight_ == 0) reservations_.peers = {};
  spend(static_cast<double>(report.requests), static_cast<double>(report.tokens), now);
  requests_.spend(std::max(0.0, static_cast<double>(report.spent_requests) - requests_.spent()));
  tokens_.spend(std::max(0.0, static_cast<double>(report.spent_tokens) - tokens_.spent()));
  if (report.used != usage::Counts()) spending_.add(report.used, WallClock::now());
  if (report.spending.last_used != WallTime()) spending_.raise_to(report.spending);
}

Permit::~Permit() {
  if (account_) account_->release(*this, Clock::now());
}

}  // namespace davit::gateway
