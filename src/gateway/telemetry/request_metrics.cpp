#include "gateway/telemetry/request_metrics.hpp"

#include <algorithm>

#include "gateway/telemetry/pool_metrics.hpp"

namespace davit::gateway {
namespace {

using metrics::Labels;

constexpr size_t max_model_label_bytes = 200;

Labels labels_of(const auto& name) {
  const auto& [ns, endpoint, model, team] = name;
  return {{"namespace", ns}, {"endpoint", endpoint}, {"model", model}, {"team", team}};
}

Labels with(Labels labels, std::string_view name, std::string value) {
  labels.emplace_back(name, std::move(value));
  return labels;
}

void add_tokens(const Tokens& tokens, auto& counts) {
  counts.prompt_tokens += tokens.prompt.value_or(0);
  counts.output_tokens += tokens.output.value_or(0);
  if (!tokens.cached) return;
  counts.cache_queried_tokens += tokens.prompt.value_or(0);
  counts.cached_tokens += *tokens.cached;
}

}  // namespace

std::shared_ptr<RequestMetrics::Series> RequestMetrics::series_for(const RequestRecord& record) {
  const std::scoped_lock lock(mutex_);
  return find_or_add(record);
}

const std::shared_ptr<RequestMetrics::Series>& RequestMetrics::find_or_add(const RequestRecord& record) {
  static const api::Endpoint none;
  const api::Endpoint& endpoint = record.endpoint ? *record.endpoint : none;
  std::string_view model = endpoint.model;
  if (record.endpoint && model.empty()) {
    const bool may_learn = record.status / 100 == 2 && unlisted_models_.size() < max_unlisted_models &&
                           record.model.size() <= max_model_label_bytes;
    const bool is_named = record.is_model_listed || unlisted_models_.contains(record.model) ||
                          (may_learn && unlisted_models_.emplace(record.model).second);
    model = is_named ? record.model : "other";
  }
  Name<std::string_view> name{endpoint.key.ns, endpoint.key.name, model, record.team};
  if (const auto found = series_.find(name); found != series_.end()) return found->second;
  if (series_.size() >= max_series) name = {endpoint.key.ns, endpoint.key.name, "other", "other"};
  std::shared_ptr<Series>& added = series_[Name<std::string>(name)];
  if (added) return added;
  std::shared_ptr<Totals>& totals = totals_[endpoint.key];
  if (!totals) totals = std::make_shared<Totals>();
  added = std::make_shared<Series>(Name<std::string>(name), totals);
  return added;
}

void RequestMetrics::on_finished(const Request& /*request*/, const RequestRecord& record) {
  const std::scoped_lock lock(mutex_);
  Series& series = *find_or_add(record);
  Counts& counts = series.counts;
  Totals& totals = *series.totals;
  series.used_at = Clock::now();
  ++counts.requests[record.status];
  if (!record.error.empty()) ++counts.errors[record.error];
  const bool has_failed = record.status >= 500 || record.is_broken();
  const bool was_refused = record.status / 100 == 4 && record.status != caller_left_status;
  counts.server_errors += has_failed ? 1 : 0;
  counts.client_errors += was_refused ? 1 : 0;
  ++totals.invocations.count;
  totals.invocations.server_errors += has_failed ? 1 : 0;
  totals.invocations.client_errors += was_refused ? 1 : 0;
  totals.invocations.seconds += to_seconds(record.total);
  counts.retries += std::max(record.attempts - 1, 0);
  if (!record.split.reason.empty()) ++totals.splits[{record.split.is_split, record.split.reason}];
  add_tokens(record.tokens, counts);
  add_tokens(record.tokens, totals);
  series.duration.observe(record.total);
  if (record.endpoint) series.queueing.observe(record.queued);
  if (record.first_byte && record.status / 100 == 2) series.first_byte.observe(*record.first_byte);
  if (!record.first_token) return;
  series.first_token.observe(*record.first_token);
  ++totals.answers;
  totals.time_to_answers += *record.first_token;
}

void RequestMetrics::add_late(Series& series, const Tokens& tokens) {
  const std::scoped_lock lock(mutex_);
  add_tokens(tokens, series.counts);
  add_tokens(tokens, *series.totals);
}

void RequestMetrics::count_fallback(const api::Endpoint& from, const std::string& model, std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Totals>& totals = totals_[from.key];
  if (!totals) totals = std::make_shared<Totals>();
  ++totals->fallbacks[{model, reason}];
}

void RequestMetrics::forget(const RouteTable& table, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const auto backend_of = [&](const ObjectKey& key) -> const Backend* {
    if (table.static_backend) return &*table.static_backend;
    for (const auto* backends : {&table.by_endpoint_key, &table.by_pool_key}) {
      if (const auto found = backends->find(key); found != backends->end()) return &found->second;
    }
    return nullptr;
  };
  const bool is_full = series_.size() >= max_series;
  std::set<std::string, std::less<>> still_unlisted;
  std::erase_if(series_, [&](const auto& entry) {
    const auto& [ns, endpoint, model, team] = entry.first;
    const Backend* backend = backend_of({ns, endpoint});
    if (backend == nullptr && !endpoint.empty()) return true;
    // A stream holds its series, and so does a scrape.
    const bool is_idle = entry.second.use_count() == 1 && now - entry.second->used_at >= forgotten_after;
    const bool is_gone = backend != nullptr && !model.empty() && !table.serves(*backend->pool, model);
    if (is_gone && !is_idle && unlisted_models_.contains(model)) still_unlisted.insert(model);
    return is_idle && (is_gone || is_full);
  });
  unlisted_models_ = std::move(still_unlisted);
  std::erase_if(totals_,
                [&](const auto& entry) { return !entry.first.name.empty() && backend_of(entry.first) == nullptr; });
}

std::vector<RequestMetrics::Snapshot> RequestMetrics::take_snapshots() {
  const std::scoped_lock lock(mutex_);
  std::vector<Snapshot> snapshots;
  snapshots.reserve(series_.size());
  for (const auto& [name, series] : series_) snapshots.emplace_back(series, series->counts);
  return snapshots;
}

std::vector<std::pair<ObjectKey, RequestMetrics::Totals>> RequestMetrics::copy_totals() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::pair<ObjectKey, Totals>> copies;
  copies.reserve(totals_.size());
  for (const auto& [key, totals] : totals_) copies.emplace_back(key, *totals);
  return copies;
}

void RequestMetrics::add_to(std::map<std::string, api::Traffic::Counts>& endpoints) {
  for (const auto& [key, totals] : copy_totals()) {
    const auto found = endpoints.find(key.text());
    if (found == endpoints.end()) continue;
    const scaling::Invocations& calls = totals.invocations;
    found->second.insert({{"requests", static_cast<std::uint64_t>(calls.count)},
                          {"errors", static_cast<std::uint64_t>(calls.client_errors + calls.server_errors)},
                          {"answers", totals.answers},
                          {"firstTokenMicroseconds", totals.time_to_answers / 1us},
                          {"promptTokens", totals.prompt_tokens},
                          {"cacheQueriedTokens", totals.cache_queried_tokens},
                          {"cachedTokens", totals.cached_tokens},
                          {"outputTokens", totals.output_tokens}});
  }
}

std::map<ObjectKey, scaling::Invocations> RequestMetrics::invocations() {
  std::map<ObjectKey, scaling::Invocations> all;
  for (const auto& [key, totals] : copy_totals()) all.emplace_hint(all.end(), key, totals.invocations);
  return all;
}

void RequestMetrics::write(const RouteTable& table, metrics::TextEncoder& page) {
  write_pools(table, page);
  forget(table, Clock::now());
  const std::vector<Snapshot> snapshots = take_snapshots();
  write_requests(snapshots, page);
  write_hyperpod(snapshots, table, page);
  const auto all_totals = copy_totals();
  page.counter("davit_split_decisions_total", "Requests for a model with roles, by whether they were split and why.");
  for (const auto& [key, totals] : all_totals) {
    for (const auto& [decision, count] : totals.splits) {
      page.sample({{"namespace", key.ns},
                   {"endpoint", key.name},
                   {"split", decision.first ? "true" : "false"},
                   {"reason", std::string(decision.second)}},
                  static_cast<double>(count));
    }
  }
  page.counter("davit_fallbacks_total", "Requests for an endpoint that were tried on another model.");
  for (const auto& [key, totals] : all_totals) {
    for (const auto& [to, count] : totals.fallbacks) {
      page.sample(
          {{"namespace", key.ns}, {"endpoint", key.name}, {"fallback", to.first}, {"reason", std::string(to.second)}},
          static_cast<double>(count));
    }
  }
}

void RequestMetrics::write_requests(const std::vector<Snapshot>& snapshots, metrics::TextEncoder& page) {
  page.counter("davit_requests_total", "Requests by the status that the caller got; 499 if it left first.");
  for (const auto& [series, counts] : snapshots) {
    for (const auto& [status, count] : counts.requests) {
      page.sample(with(labels_of(series->name), "code", std::to_string(status)), static_cast<double>(count));
    }
  }
  page.counter("davit_request_errors_total", "Requests that the gateway refused, or whose answer was cut short.");
  for (const auto& [series, counts] : snapshots) {
    for (const auto& [reason, count] : counts.errors) {
      page.sample(with(labels_of(series->name), "reason", std::string(reason)), static_cast<double>(count));
    }
  }
  const auto counter = [&](std::string_view family, std::string_view help, std::uint64_t Counts::* value) {
    page.counter(family, help);
    for (const auto& [series, counts] : snapshots) {
      page.sample(labels_of(series->name), static_cast<double>(counts.*value));
    }
  };
  counter("davit_retries_total", "Attempts after a request's first.", &Counts::retries);
  counter("davit_prompt_tokens_total", "Prompt tokens, as the engine counted them or else estimated.",
          &Counts::prompt_tokens);
  const auto cache_counter = [&](std::string_view family, std::string_view help, std::uint64_t Counts::* value) {
    page.counter(family, help);
    for (const auto& [series, counts] : snapshots) {
      if (counts.cache_queried_tokens > 0) page.sample(labels_of(series->name), static_cast<double>(counts.*value));
    }
  };
  cache_counter("davit_cache_queried_tokens_total", "Prompt tokens of which the engine said how many it had cached.",
                &Counts::cache_queried_tokens);
  cache_counter("davit_cached_tokens_total", "Prompt tokens that the engine said it had cached.",
                &Counts::cached_tokens);
  counter("davit_output_tokens_total", "Output tokens, as the engine counted them or else estimated.",
          &Counts::output_tokens);
  const auto histogram = [&](std::string_view family, std::string_view help,
                             metrics::LatencyHistogram Series::* value) {
    page.histogram(family, help);
    for (const auto& [series, counts] : snapshots) page.sample(labels_of(series->name), (*series).*value);
  };
  histogram("davit_request_duration_seconds", "From a request's first byte to its answer's last.", &Series::duration);
  histogram("davit_queue_duration_seconds", "Time spent waiting for a replica.", &Series::queueing);
  histogram("davit_time_to_first_token_seconds", "From a request's first byte to its stream's first token.",
            &Series::first_token);
  histogram("davit_time_between_tokens_seconds", "Gaps between the pieces of a stream.", &Series::between_tokens);
}

// HyperPod's dashboards have no teams, so an endpoint's series are added together.
void RequestMetrics::write_hyperpod(const std::vector<Snapshot>& snapshots, const RouteTable& table,
                                    metrics::TextEncoder& page) {
  struct Total {
    Labels labels;
    double invocations = 0;
    double errors = 0;
    metrics::LatencyHistogram latency;
    metrics::LatencyHistogram first_byte;
  };
  std::map<ObjectKey, Total> totals;
  for (const auto& [series, counts] : snapshots) {
    const auto backend = table.by_endpoint_key.find({std::get<0>(series->name), std::get<1>(series->name)});
    if (backend == table.by_endpoint_key.end() || !backend->second.endpoint->metrics.enabled) continue;
    if (std::get<2>(series->name) != backend->second.endpoint->model) continue;
    Total& total = totals[backend->first];
    total.labels = hyperpod_labels(*backend->second.endpoint);
    for (const auto& [status, count] : counts.requests) total.invocations += static_cast<double>(count);
    total.errors += static_cast<double>(counts.client_errors + counts.server_errors);
    total.latency.add(series->duration);
    total.first_byte.add(series->first_byte);
  }
  page.counter("model_invocations_total", "Requests, under HyperPod's name.");
  for (const auto& [key, total] : totals) page.sample(total.labels, total.invocations);
  page.counter("model_errors_total", "Requests answered with an error, under HyperPod's name.");
  for (const auto& [key, total] : totals) page.sample(total.labels, total.errors);
  page.histogram("model_latency_milliseconds", "Time to the answer's last byte, under HyperPod's name.");
  for (const auto& [key, total] : totals) page.sample(total.labels, total.latency, 1ms);
  page.histogram("model_ttfb_milliseconds", "Time to the answer's first byte, under HyperPod's name.");
  for (const auto& [key, total] : totals) page.sample(total.labels, total.first_byte, 1ms);
}

}  // namespace davit::gateway
