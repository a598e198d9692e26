#include "controllers/endpoint/engine_watch.hpp"

#include "api/endpoint.hpp"
#include "api/pod.hpp"
#include "http/address.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr Duration scrape_timeout = 3s;
// Its streams will never end, so there is nothing to drain.
constexpr std::int64_t stalled_grace_seconds = 5;

}  // namespace

Duration StallTimer::observe(const engines::Reading& reading, TimePoint now) {
  const std::optional<double> busy_progress = reading.running.value_or(0) > 0 ? reading.progress : std::nullopt;
  if (!busy_progress || busy_progress != progress_) since_ = now;
  progress_ = busy_progress;
  return now - since_;
}

EngineWatch::EngineWatch(const kube::Client& client, kube::WorkQueue& pods_due, const kube::Cache& endpoints,
                         const kube::Cache& pods, std::function<void(const Key&)> on_news)
    : client_(client),
      queue_(pods_due),
      endpoints_(endpoints),
      pods_(pods),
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

Result<> EngineWatch::check(const Key& key, const std::stop_token& stop) {
  const kube::Object pod = pods_.get(key);
  const kube::Object object =
      pod && api::is_serving(*pod) ? endpoints_.get({key.space, label_of(*pod, api::endpoint_label)}) : nullptr;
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
  if (!is_due) return {};

  const http::Address address{text_at(*pod, "status.podIP"), endpoint.metrics.port};
  const auto page = engines_.send({.url = fmt::format("http://{}{}", address.text(), endpoint.metrics.path),
                                   .headers = {{"Connection", "close"}},
                                   .timeout = scrape_timeout,
                                   .stop = stop});
  const bool is_readable = page && page->ok();
  const std::string error =
      is_readable ? ""
                  : fmt::format("{} on port {} gave {}; turn the engine's metrics on, or set metrics.modelMetrics",
                                endpoint.metrics.path, address.port, page ? std::to_string(page->status) : "no answer");
  lock.lock();
  const bool is_news = std::exchange(entry.error, error) != error;
  lock.unlock();
  if (is_news) on_news_(endpoint.key);

  const Duration stalled = entry.timer.observe(
      engines::read_metrics(is_readable ? page->body : "").value_or(engines::Reading()), Clock::now());
  const Duration limit = TRY(api::read_pod_settings(*object)).stall_timeout;
  if (limit == 0s || stalled < limit) return {};
  kube::record_event(client_, *object, kube::Severity::warning, "Stalled",
                     fmt::format("replacing {}: it has requests, and made no progress for {} ({})", key.name,
                                 format_duration(limit), api::stall_annotation));
  return kube::ignore_missing(
      client_.remove(kube::pods, key, {.grace_seconds = stalled_grace_seconds, .uid = uid_of(*pod)}));
}

}  // namespace davit::controllers::endpoint
