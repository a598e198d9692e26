#include "gateway/telemetry/usage/usage_writer.hpp"

#include "base/log.hpp"

namespace davit::gateway {
namespace {

// With the time that a write takes, this is what a crash can lose.
constexpr Duration write_interval = 3s;
// The same for replicas' idle time.
constexpr Duration idle_write_interval = 15s;
constexpr Duration merge_interval = 1min;

}  // namespace

UsageWriter::UsageWriter(std::unique_ptr<usage::Store> store, Context context)
    : store_(std::move(store)), context_(context), merge_due_(Clock::now() + merge_interval) {
  note(read_spending());
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

UsageWriter::~UsageWriter() {
  thread_ = {};
  // What waited from before must be stored first.
  Result<> stored = journal_.write();
  if (stored) stored = store_counts();
  if (!stored) log::warning("the last usage is lost: {}", stored.error().text());
  // If this fails, a later gateway finds the journal.
  if (stored) std::ignore = journal_.merge();
}

void UsageWriter::note_running() {
  if (const auto table = context_.routes.get()) counter_.note_running(*table);
}

void UsageWriter::run(const std::stop_token& stop) {
  for (TimePoint began = Clock::now(); sleep_for(began + write_interval - Clock::now(), stop);) {
    began = Clock::now();
    Result<> outcome = journal_.write();
    if (outcome && (counter_.has_news() || began >= stored_at_ + idle_write_interval)) outcome = store_counts();
    note(outcome ? keep_up(began) : outcome);
  }
}

Result<> UsageWriter::store_counts() {
  note_running();
  stored_at_ = Clock::now();
  for (usage::Segment& segment : counter_.take()) journal_.append(std::move(segment));
  return journal_.write();
}

Result<> UsageWriter::keep_up(TimePoint now) {
  const bool is_due = now >= merge_due_;
  // Peers that are heard tell of each request at once.
  if (is_due || !has_read_spending_ || !context_.outbox.share.load().is_whole()) TRY(read_spending());
  if (!is_due) return {};
  TRY(journal_.merge());
  TRY(usage::merge_abandoned_journals(*store_, WallClock::now()));
  if (const usage::Day today = usage::day_of(WallClock::now()); today != tidied_on_) {
    TRY(usage::remove_old_days(*store_, today));
    tidied_on_ = today;
  }
  merge_due_ = now + merge_interval;
  return {};
}

Result<> UsageWriter::read_spending() {
  const auto warn = [this](const Error& error) {
    if (damaged_.insert(error.message).second) log::warning("budgets leave out {}", error.text());
  };
  for (const auto& [id, spending] : TRY(usage::read_spending(*store_, warn))) {
    context_.accounts.get(id)->raise_to(spending);
  }
  has_read_spending_ = true;
  return {};
}

void UsageWriter::note(const Result<>& outcome) {
  if (outcome.has_value() == (failing_since_.load() == TimePoint())) return;
  failing_since_ = outcome ? TimePoint() : Clock::now();
  if (outcome) return log::info("usage is being stored again");
  log::warning("cannot store usage, so it waits in memory: {}", outcome.error().text());
}

void UsageWriter::write(metrics::TextEncoder& page) const {
  const TimePoint since = failing_since_;
  page.gauge("davit_usage_unstored_seconds", "For how long usage could not be stored; 0 while it can.")
      .sample({}, since == TimePoint() ? 0 : to_seconds(Clock::now() - since));
  page.counter("davit_usage_dropped_total", "Requests that were not counted, since too much usage was waiting.")
      .sample({}, static_cast<double>(counter_.dropped()));
}

}  // namespace davit::gateway
