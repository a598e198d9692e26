#include "controllers/endpoint/stalled_pod_replacer.hpp"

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

Duration StallTimer::observe(const engines::EngineMetrics& reading, TimePoint now) {
  const std::optional<double> busy_progress = reading.running.value_or(0) > 0 ? reading.progress : std::nullopt;
  if (!busy_progress || busy_progress != progress_) since_ = now;
  progress_ = busy_progress;
  return now - since_;
}

StalledPodReplacer::StalledPodReplacer(const kube::Client& client, kube::WorkQueue& pod_queue,
                                       const kube::Cache<api::EndpointConfig>& endpoints,
                                       const kube::Cache<api::Pod>& pods, const AutoscalerReports& autoscaler_reports,
                                       const EngineKeys& keys, std::function<void(const ObjectKey&)> on_change)
    : client_(client),
      queue_(pod_queue),
      endpoints_(endpoints),
      pods_(pods),
      autoscaler_reports_(autoscaler_reports),
      keys_(keys),
      on_change_(std::move(on_change)),
      loop_(queue_, {.name = "watching the engine of",
                     .caches = {&endpoints, &pods},
                     .reconcile = std::bind_front(&StalledPodReplacer::check, this),
                     .workers = 4}) {}

std::string StalledPodReplacer::error_of(const api::Pods& pods) const {
  const std::scoped_lock lock(mutex_);
  for (const api::PodPtr& pod : pods) {
    if (const auto found = entries_.find(pod->metadata.key); found != entries_.end() && !found->second.error.empty()) {
      return found->second.error;
    }
  }
  return {};
}

Result<> StalledPodReplacer::check(const ObjectKey& key, const std::stop_token& stop) {
  const api::PodPtr pod = pods_.get(key);
  const auto config =
      pod && api::is_serving(*pod) ? endpoints_.get({key.ns, api::endpoint_name_of(pod->metadata)}) : nullptr;
  std::unique_lock lock(mutex_);
  if (!config || !config->endpoint.metrics.enabled) {
    entries_.erase(key);
    return {};
  }
  const api::Endpoint& endpoint = config->endpoint;
  // Only the worker that holds the key changes or erases its entry.
  Entry& entry = entries_[key];
  const bool is_due = Clock::now() >= entry.due;
  if (is_due) entry.due = Clock::now() + endpoint.metrics.interval_seconds * 1s;
  queue_.add(key, entry.due - Clock::now());
  lock.unlock();
  TRY(check_reported_stall(*pod, *config, entry));
  if (!is_due) return {};

  const auto page = keys_.scrape(*pod, endpoint.metrics.port, endpoint.metrics.path, stop);
  const bool is_readable = page && page->ok();
  const std::string error =
      is_readable ? ""
                  : fmt::format("{} on port {} gave {}; turn the engine's metrics on, or set metrics.modelMetrics",
                                endpoint.metrics.path, endpoint.metrics.port,
                                page ? std::to_string(page->status) : "no answer");
  lock.lock();
  const bool has_changed = std::exchange(entry.error, error) != error;
  lock.unlock();
  if (has_changed) on_change_(endpoint.key);

  const Duration stalled = entry.timer.observe(
      engines::read_metrics(is_readable ? page->body : "").value_or(engines::EngineMetrics()), Clock::now());
  const Duration limit = TRY(api::read_pod_settings(config->object)).stall_timeout;
  return limit == 0s || stalled < limit ? Result<>() : replace(*pod, *config, limit);
}

Result<> StalledPodReplacer::check_reported_stall(const api::Pod& pod, const api::EndpointConfig& config,
                                                  Entry& entry) const {
  const std::optional<Stall> stall = autoscaler_reports_.stall_of(pod.metadata.key);
  entry.has_announced_stall = entry.has_announced_stall && stall;
  if (!stall) return {};
  Duration limit = TRY(api::read_pod_settings(config.object)).stall_timeout;
  if (stall->has_answered && config.metadata.annotation(api::stall_annotation).empty()) limit = overdue_limit;
  if (limit != 0s && stall->length >= limit) return replace(pod, config, limit);
  if (stall->length < announced_after || std::exchange(entry.has_announced_stall, true)) return {};
  kube::record_event(client_, config.metadata, kube::Severity::warning, "Unresponsive",
                     fmt::format("{} has requests and shows no progress, so gateways avoid it{}", pod.metadata.key.name,
                                 limit == 0s ? "" : "; it will be replaced after " + format_duration(limit)));
  return {};
}

Result<> StalledPodReplacer::replace(const api::Pod& pod, const api::EndpointConfig& config, Duration limit) const {
  kube::record_event(client_, config.metadata, kube::Severity::warning, "Stalled",
                     fmt::format("replacing {}: it has requests, and made no progress for {} ({})",
                                 pod.metadata.key.name, format_duration(limit), api::stall_annotation));
  return kube::ignore_missing(
      client_.remove(kube::pods, pod.metadata.key, {.grace_seconds = stalled_grace_seconds, .uid = pod.metadata.uid}));
}

}  // namespace davit::controllers::endpoint
