#include "controllers/endpoint/engine_watch.hpp"

#include "api/endpoint.hpp"
#include "api/pod.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

// Its streams will never end, so there is nothing to drain.
constexpr std::int64_t stalled_grace_seconds = 5;
// Unless the endpoint has a timeout of its own. The usual one must allow for an engine that compiles during its first
// request, and for gauges that say nothing of how long the work should take.
constexpr Duration overdue_limit = 1min;
// An engine that is only late for a moment is no news.
constexpr Duration announced_after = 1s;

}  // namespace

Duration StallTimer::observe(const engines::Reading& reading, TimePoint now) {
  const std::optional<double> busy_progress = reading.running.value_or(0) > 0 ? reading.progress : std::nullopt;
  if (!busy_progress || busy_progress != progress_) since_ = now;
  progress_ = busy_progress;
  return now - since_;
}

EngineWatch::EngineWatch(const kube::Client& client, kube::WorkQueue& pods_due, const kube::Cache& endpoints,
                         const kube::Cache& pods, const ScalingBoard& board, const EngineKeys& keys,
                         std::function<void(const ObjectKey&)> on_news)
    : client_(client),
      queue_(pods_due),
      endpoints_(endpoints),
      pods_(pods),
      board_(board),
      keys_(keys),
      on_news_(std::move(on_news)),
      loop_(queue_, {.name = "watching the engine of",
                     .caches = {&endpoints, &pods},
                     .reconcile = std::bind_front(&EngineWatch::check, this),
                     .workers = 4}) {}

std::string EngineWatch::error_of(const std::vector<kube::Object>& pods) const {
  const std::scoped_lock lock(mutex_);
  for (const kube::Object& pod : pods) {
    if (const auto found = entries_.find(key_of(*pod)); found != entries_.end() && !found->second.error.empty()) {
      return found->second.error;
    }
  }
  return {};
}

Result<> EngineWatch::check(const ObjectKey& key, const std::stop_token& stop) {
  const kube::Object pod = pods_.get(key);
  const kube::Object object =
      pod && api::is_serving(*pod) ? endpoints_.get({key.ns, label_of(*pod, api::endpoint_label)}) : nullptr;
  const api::Endpoint endpoint = object ? api::read_endpoint(*object) : api::Endpoint();
  std::unique_lock lock(mutex_);
  if (!object || !endpoint.metrics.enabled) {
    entries_.erase(key);
    return {};
  }
  // Only the worker that holds the key changes or erases its entry.
  Entry& entry = entries_[key];
  const bool is_due = Clock::now() >= entry.due;
  if (is_due) entry.due = Clock::now() + endpoint.metrics.interval_seconds * 1s;
  queue_.add(key, entry.due - Clock::now());
  lock.unlock();
  TRY(heed_gateways(*pod, *object, entry));
  if (!is_due) return {};

  const auto page = keys_.scrape(*pod, endpoint.metrics.port, endpoint.metrics.path, stop);
  const bool is_readable = page && page->ok();
  const std::string error =
      is_readable ? ""
                  : fmt::format("{} on port {} gave {}; turn the engine's metrics on, or set metrics.modelMetrics",
                                endpoint.metrics.path, endpoint.metrics.port,
                                page ? std::to_string(page->status) : "no answer");
  lock.lock();
  const bool is_news = std::exchange(entry.error, error) != error;
  lock.unlock();
  if (is_news) on_news_(endpoint.key);

  const Duration stalled = entry.timer.observe(
      engines::read_metrics(is_readable ? page->body : "").value_or(engines::Reading()), Clock::now());
  const Duration limit = TRY(api::read_pod_settings(*object)).stall_timeout;
  return limit == 0s || stalled < limit ? Result<>() : replace(*pod, *object, limit);
}

Result<> EngineWatch::heed_gateways(const Json& pod, const Json& endpoint, Entry& entry) const {
  const std::optional<Stall> stall = board_.stall_of(key_of(pod));
  entry.has_announced_stall = entry.has_announced_stall && stall;
  if (!stall) return {};
  Duration limit = TRY(api::read_pod_settings(endpoint)).stall_timeout;
  if (stall->has_answered && annotation_of(endpoint, api::stall_annotation).empty()) limit = overdue_limit;
  if (limit != 0s && stall->length >= limit) return replace(pod, endpoint, limit);
  if (stall->length < announced_after || std::exchange(entry.has_announced_stall, true)) return {};
  kube::record_event(client_, endpoint, kube::Severity::warning, "Unresponsive",
                     fmt::format("{} has requests and shows no progress, so gateways avoid it{}", name_of(pod),
                                 limit == 0s ? "" : "; it will be replaced after " + format_duration(limit)));
  return {};
}

Result<> EngineWatch::replace(const Json& pod, const Json& endpoint, Duration limit) const {
  kube::record_event(client_, endpoint, kube::Severity::warning, "Stalled",
                     fmt::format("replacing {}: it has requests, and made no progress for {} ({})", name_of(pod),
                                 format_duration(limit), api::stall_annotation));
  return kube::ignore_missing(
      client_.remove(kube::pods, key_of(pod), {.grace_seconds = stalled_grace_seconds, .uid = uid_of(pod)}));
}

}  // namespace davit::controllers::endpoint
