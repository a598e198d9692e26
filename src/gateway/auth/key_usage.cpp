#include "gateway/auth/key_usage.hpp"

#include <cmath>

namespace davit::gateway {
namespace {

std::unexpected<LocalReply> over_limit(std::uint32_t limit, std::string_view unit, Duration wait) {
  return std::unexpected(LocalReply{429, "rate_limit_exceeded",
                                    fmt::format("this key is at its limit of {} {}", limit, unit),
                                    static_cast<int>(std::ceil(to_seconds(wait)))});
}

}  // namespace

void KeyUsage::set_limits(const ApiKey& key) {
  const std::scoped_lock lock(mutex_);
  max_concurrency_ = key.max_concurrency;
  requests_per_minute_ = key.requests_per_minute;
  tokens_per_minute_ = key.tokens_per_minute;
}

HttpResult<Permit> KeyUsage::acquire(std::optional<std::uint64_t> estimated_tokens, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  if (estimated_tokens && is_at_concurrency_limit()) return over_limit(max_concurrency_, "at once", 1s);
  spend(0, 0, now);
  if (const Duration wait = requests_.wait_for(weight_against(requests_per_minute_)); wait > 0s) {
    return over_limit(requests_per_minute_, "requests a minute", wait);
  }
  if (const Duration wait = tokens_.wait_for(1); estimated_tokens && wait > 0s) {
    return over_limit(tokens_per_minute_, "tokens a minute", wait);
  }
  Permit permit;
  permit.usage_ = shared_from_this();
  permit.charged_ = estimated_tokens.value_or(0);
  ++totals_.in_flight;
  spend(1, static_cast<double>(permit.charged_), now);
  note_for_peers(1, static_cast<std::int64_t>(permit.charged_));
  return permit;
}

void KeyUsage::release(std::uint64_t charged, std::uint64_t used, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  --totals_.in_flight;
  ++totals_.requests;
  totals_.tokens += used;
  const auto correction = static_cast<std::int64_t>(used - charged);
  spend(0, static_cast<double>(correction), now);
  note_for_peers(0, correction);
}

void KeyUsage::spend(double requests, double tokens, TimePoint now) {
  requests_.refill(requests_per_minute_, now);
  requests_.spend(requests * weight_against(requests_per_minute_));
  tokens_.refill(tokens_per_minute_, now);
  tokens_.spend(tokens * weight_against(tokens_per_minute_));
}

std::uint32_t KeyUsage::share_of(std::uint32_t limit) const {
  return outbox_ == nullptr ? limit : outbox_->share.load().of(limit);
}

// Gateways that are not heard are taken to spend as much as those that are. The buckets so always stand for the whole
// limit, and nothing is gained or lost when the share changes.
double KeyUsage::weight_against(std::uint32_t limit) const {
  return limit == 0 ? 0 : static_cast<double>(limit) / share_of(limit);
}

bool KeyUsage::is_at_concurrency_limit() const {
  return max_concurrency_ > 0 && totals_.in_flight + peers_in_flight_ >= share_of(max_concurrency_);
}

bool KeyUsage::is_filled_by_peers() const {
  const std::scoped_lock lock(mutex_);
  return peers_in_flight_ > 0 && is_at_concurrency_limit();
}

KeyUsage::Totals KeyUsage::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

void KeyUsage::note_for_peers(std::int64_t requests, std::int64_t tokens) {
  if (!unreported_) {
    if (outbox_ == nullptr || outbox_->listeners == 0) return;
    unreported_.emplace(id_);
    outbox_->add(shared_from_this());
  }
  unreported_->requests += requests;
  unreported_->tokens += tokens;
}

KeyReport KeyUsage::take_report() {
  const std::scoped_lock lock(mutex_);
  KeyReport report = std::exchange(unreported_, std::nullopt).value_or(KeyReport{id_});
  report.in_flight = totals_.in_flight;
  return report;
}

std::optional<KeyReport> KeyUsage::restate(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  spend(0, 0, now);
  const KeyReport report{.id = id_,
                         .in_flight = totals_.in_flight,
                         .spent_requests = static_cast<std::uint64_t>(std::llround(requests_.spent())),
                         .spent_tokens = static_cast<std::uint64_t>(std::llround(tokens_.spent()))};
  return report.in_flight + report.spent_requests + report.spent_tokens > 0 ? std::optional(report) : std::nullopt;
}

void KeyUsage::apply(const KeyReport& report, std::uint32_t in_flight_before, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  peers_in_flight_ = peers_in_flight_ - in_flight_before + report.in_flight;
  spend(static_cast<double>(report.requests), static_cast<double>(report.tokens), now);
  requests_.spend(std::max(0.0, static_cast<double>(report.spent_requests) - requests_.spent()));
  tokens_.spend(std::max(0.0, static_cast<double>(report.spent_tokens) - tokens_.spent()));
}

Permit::~Permit() {
  if (usage_) usage_->release(charged_, used_, Clock::now());
}

}  // namespace davit::gateway
