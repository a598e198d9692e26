#include "gateway/telemetry/capture/capture_stats.hpp"

namespace davit::gateway::capture {
namespace {

// For how long a drop keeps the condition false.
constexpr Duration drop_shown_for = 10min;
constexpr size_t max_message_bytes = 600;

}  // namespace

bool CaptureStats::open(const ObjectKey& endpoint, const Result<std::string>& root) {
  const std::scoped_lock lock(mutex_);
  EndpointStats& stats = endpoints_[endpoint];
  stats.destination_error = root ? std::nullopt : std::optional(root.error());
  if (std::exchange(stats.root, root.value_or("")) == root.value_or("")) return false;
  stats.delivery.reset();
  return true;
}

std::vector<ObjectKey> CaptureStats::close_unless(const std::function<bool(const ObjectKey&)>& is_wanted) {
  const std::scoped_lock lock(mutex_);
  std::vector<ObjectKey> closed;
  for (const auto& [endpoint, stats] : endpoints_) {
    if (!is_wanted(endpoint)) closed.push_back(endpoint);
  }
  for (const ObjectKey& endpoint : closed) endpoints_.erase(endpoint);
  return closed;
}

void CaptureStats::note_delivery(const ObjectKey& endpoint, const Result<>& outcome) {
  update(endpoint, [&](EndpointStats& stats) { stats.delivery = outcome; });
}

void CaptureStats::note_taken(const ObjectKey& endpoint) {
  update(endpoint, [](EndpointStats& stats) { ++stats.taken; });
}

void CaptureStats::note_dropped(const ObjectKey& endpoint, std::uint64_t records, const std::string& cause) {
  update(endpoint, [&](EndpointStats& stats) {
    stats.dropped += records;
    stats.drop_cause = cause;
    stats.dropped_at = Clock::now();
  });
}

void CaptureStats::update(const ObjectKey& endpoint, const std::function<void(EndpointStats&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = endpoints_.find(endpoint); found != endpoints_.end()) change(found->second);
}

bool CaptureStats::is_failing(const ObjectKey& endpoint) const {
  const std::scoped_lock lock(mutex_);
  const auto found = endpoints_.find(endpoint);
  return found != endpoints_.end() && !found->second.delivery.value_or(Result<>());
}

Condition CaptureStats::EndpointStats::condition(TimePoint now) const {
  const std::string drops = dropped == 0 ? ""
                                         : fmt::format("; {} dropped, last because {}",
                                                       counted(static_cast<long long>(dropped), "record"), drop_cause);
  const auto result = [&](bool holds, std::string reason, const std::string& message) {
    return Condition{std::string(api::capture_condition), holds, std::move(reason),
                     shorten(message, max_message_bytes) + drops};
  };
  if (destination_error) {
    return result(false, destination_error->code == Code::denied ? "NotGranted" : "NoDestination",
                  destination_error->text());
  }
  if (!delivery) return result(false, "Checking", fmt::format("{}/ has yet to answer", root));
  if (!*delivery) {
    return result(false, "DeliveryFailed", fmt::format("records wait for {}/: {}", root, delivery->error().text()));
  }
  const bool is_whole = dropped == 0 || now - dropped_at > drop_shown_for;
  return result(is_whole, is_whole ? "Capturing" : "RecordsDropped", fmt::format("records go to {}/", root));
}

std::map<ObjectKey, CaptureStats::EndpointStats> CaptureStats::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return endpoints_;
}

api::CaptureReport CaptureStats::report(TimePoint now) const {
  api::CaptureReport report;
  for (const auto& [endpoint, stats] : snapshot()) report[endpoint] = stats.condition(now);
  return report;
}

void CaptureStats::write(metrics::TextEncoder& page) const {
  const std::map<ObjectKey, EndpointStats> endpoints = snapshot();
  const auto sample_each = [&](std::uint64_t EndpointStats::* count) {
    for (const auto& [endpoint, stats] : endpoints) {
      page.sample({{"namespace", endpoint.ns}, {"endpoint", endpoint.name}}, static_cast<double>(stats.*count));
    }
  };
  page.counter("davit_capture_records_total", "Records offered to the spool.");
  sample_each(&EndpointStats::taken);
  page.counter("davit_capture_dropped_total", "Records that were lost for want of memory or disk.");
  sample_each(&EndpointStats::dropped);
}

}  // namespace davit::gateway::capture
