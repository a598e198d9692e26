#include "gateway/capture/ledger.hpp"

namespace davit::gateway::capture {
namespace {

// For how long a drop keeps the condition false.
constexpr Duration drop_shown_for = 10min;
constexpr size_t max_message_bytes = 600;

}  // namespace

bool Ledger::open(const ObjectKey& endpoint, const Result<std::string>& root) {
  const std::scoped_lock lock(mutex_);
  Account& account = accounts_[endpoint];
  account.refusal = root ? std::nullopt : std::optional(root.error());
  if (std::exchange(account.root, root.value_or("")) == root.value_or("")) return false;
  account.delivery.reset();
  return true;
}

std::vector<ObjectKey> Ledger::close_unless(const std::function<bool(const ObjectKey&)>& is_wanted) {
  const std::scoped_lock lock(mutex_);
  std::vector<ObjectKey> closed;
  for (const auto& [endpoint, account] : accounts_) {
    if (!is_wanted(endpoint)) closed.push_back(endpoint);
  }
  for (const ObjectKey& endpoint : closed) accounts_.erase(endpoint);
  return closed;
}

void Ledger::note_delivery(const ObjectKey& endpoint, const Result<>& outcome) {
  update(endpoint, [&](Account& account) { account.delivery = outcome; });
}

void Ledger::note_taken(const ObjectKey& endpoint) {
  update(endpoint, [](Account& account) { ++account.taken; });
}

void Ledger::note_dropped(const ObjectKey& endpoint, std::uint64_t records, const std::string& cause) {
  update(endpoint, [&](Account& account) {
    account.dropped += records;
    account.drop_cause = cause;
    account.dropped_at = Clock::now();
  });
}

void Ledger::update(const ObjectKey& endpoint, const std::function<void(Account&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = accounts_.find(endpoint); found != accounts_.end()) change(found->second);
}

bool Ledger::is_failing(const ObjectKey& endpoint) const {
  const std::scoped_lock lock(mutex_);
  const auto found = accounts_.find(endpoint);
  return found != accounts_.end() && !found->second.delivery.value_or(Result<>());
}

Condition Ledger::Account::judge(TimePoint now) const {
  const std::string drops = dropped == 0 ? ""
                                         : fmt::format("; {} dropped, last because {}",
                                                       counted(static_cast<long long>(dropped), "record"), drop_cause);
  const auto verdict = [&](bool holds, std::string reason, const std::string& message) {
    return Condition{std::string(api::capture_condition), holds, std::move(reason),
                     shorten(message, max_message_bytes) + drops};
  };
  if (refusal) return verdict(false, refusal->code == Code::denied ? "NotGranted" : "NoDestination", refusal->text());
  if (!delivery) return verdict(false, "Checking", fmt::format("{}/ has yet to answer", root));
  if (!*delivery) {
    return verdict(false, "DeliveryFailed", fmt::format("records wait for {}/: {}", root, delivery->error().text()));
  }
  const bool is_whole = dropped == 0 || now - dropped_at > drop_shown_for;
  return verdict(is_whole, is_whole ? "Capturing" : "RecordsDropped", fmt::format("records go to {}/", root));
}

api::CaptureReport Ledger::report(TimePoint now) const {
  const std::scoped_lock lock(mutex_);
  api::CaptureReport report;
  for (const auto& [endpoint, account] : accounts_) report[endpoint] = account.judge(now);
  return report;
}

void Ledger::write(metrics::Page& page) const {
  const std::scoped_lock lock(mutex_);
  const auto sample_each = [&](std::uint64_t Account::* count) {
    for (const auto& [endpoint, account] : accounts_) {
      page.sample({{"namespace", endpoint.ns}, {"endpoint", endpoint.name}}, static_cast<double>(account.*count));
    }
  };
  page.counter("davit_capture_records_total", "Records offered to the spool.");
  sample_each(&Account::taken);
  page.counter("davit_capture_dropped_total", "Records that were lost for want of memory or disk.");
  sample_each(&Account::dropped);
}

}  // namespace davit::gateway::capture
