#include "gateway/meters.hpp"

#include <algorithm>

#include "gateway/pool_metrics.hpp"

namespace davit::gateway {
namespace {

using metrics::Labels;

constexpr size_t max_model_label_bytes = 200;

Labels labels_of(const auto& name) {
  const auto& [space, endpoint, model, team] = name;
  return {{"namespace", space}, {"endpoint", endpoint}, {"model", model}, {"team", team}};
}

Labels with(Labels labels, std::string_view name, std::string value) {
  labels.emplace_back(name, std::move(value));
  return labels;
}

}  // namespace

std::shared_ptr<Meters::Series> Meters::series_for(const Record& record) {
  const std::scoped_lock lock(mutex_);
  return find_or_add(record);
}

const std::shared_ptr<Meters::Series>& Meters::find_or_add(const Record& record) {
  Name<std::string_view> name{"", "", "", record.team};
  if (record.endpoint && !record.endpoint->model.empty()) {
    name = {record.endpoint->key.space, record.endpoint->key.name, record.endpoint->model, record.team};
  } else if (record.endpoint) {
    const bool may_learn = record.status / 100 == 2 && learned_models_.size() < max_learned_models &&
                           record.model.size() <= max_model_label_bytes;
    const bool known =
        learned_models_.contains(record.model) || (may_learn && learned_models_.emplace(record.model).second);
    name = {record.endpoint->key.space, record.endpoint->key.name, known ? record.model : "other", record.team};
  }
  if (const auto found = series_.find(name); found != series_.end()) return found->second;
  if (series_.size() >= max_series) name = {"", "", "other", "other"};
  std::shared_ptr<Series>& added = series_[Name<std::string>(name)];
  if (!added) added = std::make_shared<Series>();
  return added;
}

void Meters::add(const Record& record) {
  const std::scoped_lock lock(mutex_);
  Series& series = *find_or_add(record);
  ++series.requests[record.status];
  if (!record.error.empty()) ++series.errors[record.error];
  if (record.status >= 500 || record.is_broken()) ++series.server_errors;
  if (record.status / 100 == 4 && record.status != caller_left_status) ++series.client_errors;
  series.retries += std::max(record.attempts - 1, 0);
  series.prompt_tokens += record.prompt_tokens;
  series.cached_tokens += record.cached_tokens;
  series.output_tokens += record.output_tokens;
  series.total_time += record.total;
  series.duration.observe(record.total);
  if (record.endpoint) series.queueing.observe(record.queued);
  if (record.first_byte && record.status / 100 == 2) series.first_byte.observe(*record.first_byte);
  if (!record.first_token) return;
  series.first_token.observe(*record.first_token);
  ++series.answers;
  series.time_to_answers += *record.first_token;
}

void Meters::add_to(std::map<std::string, api::Traffic::Counts>& endpoints) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, series] : series_) {
    const auto found = endpoints.find(Key{std::get<0>(name), std::get<1>(name)}.text());
    if (found == endpoints.end()) continue;
    api::Traffic::Counts& counts = found->second;
    for (const auto& [status, count] : series->requests) counts["requests"] += count;
    counts["errors"] += series->client_errors + series->server_errors;
    counts["answers"] += series->answers;
    counts["firstTokenMicroseconds"] += series->time_to_answers / 1us;
    counts["promptTokens"] += series->prompt_tokens;
    counts["cachedTokens"] += series->cached_tokens;
    counts["outputTokens"] += series->output_tokens;
  }
}

std::map<Key, scaling::Invocations> Meters::invocations() {
  const std::scoped_lock lock(mutex_);
  std::map<Key, scaling::Invocations> totals;
  for (const auto& [name, series] : series_) {
    scaling::Invocations& total = totals[{std::get<0>(name), std::get<1>(name)}];
    total.seconds += to_seconds(series->total_time);
    for (const auto& [status, count] : series->requests) total.count += static_cast<double>(count);
    total.client_errors += static_cast<double>(series->client_errors);
    total.server_errors += static_cast<double>(series->server_errors);
  }
  return totals;
}

void Meters::write(const Directory& directory, metrics::Page& page) {
  write_pools(directory, page);
  const std::scoped_lock lock(mutex_);
  std::erase_if(series_, [&](const auto& entry) {
    const Key key{std::get<0>(entry.first), std::get<1>(entry.first)};
    return !key.name.empty() && !directory.by_key.contains(key) && !directory.by_pool_key.contains(key);
  });
  write_requests(page);
  write_hyperpod(directory, page);
}

void Meters::write_requests(metrics::Page& page) const {
  page.counter("davit_requests_total", "Requests by the status that the caller got; 499 if it left first.");
  for (const auto& [name, series] : series_) {
    for (const auto& [status, count] : series->requests) {
      page.sample(with(labels_of(name), "code", std::to_string(status)), static_cast<double>(count));
    }
  }
  page.counter("davit_request_errors_total", "Requests that the gateway refused, or whose answer was cut short.");
  for (const auto& [name, series] : series_) {
    for (const auto& [reason, count] : series->errors) {
      page.sample(with(labels_of(name), "reason", std::string(reason)), static_cast<double>(count));
    }
  }
  const auto counter = [&](std::string_view family, std::string_view help, std::uint64_t Series::* value) {
    page.counter(family, help);
    for (const auto& [name, series] : series_) page.sample(labels_of(name), static_cast<double>((*series).*value));
  };
  counter("davit_retries_total", "Attempts after a request's first.", &Series::retries);
  counter("davit_prompt_tokens_total", "Prompt tokens, as the engine counted them or else estimated.",
          &Series::prompt_tokens);
  counter("davit_cached_tokens_total", "Prompt tokens that the engine said it had cached.", &Series::cached_tokens);
  counter("davit_output_tokens_total", "Output tokens, as the engine counted them or else estimated.",
          &Series::output_tokens);
  const auto histogram = [&](std::string_view family, std::string_view help,
                             metrics::LatencyHistogram Series::* value) {
    page.histogram(family, help);
    for (const auto& [name, series] : series_) page.sample(labels_of(name), (*series).*value);
  };
  histogram("davit_request_duration_seconds", "From a request's first byte to its answer's last.", &Series::duration);
  histogram("davit_queue_duration_seconds", "Time spent waiting for a replica.", &Series::queueing);
  histogram("davit_time_to_first_token_seconds", "From a request's first byte to its stream's first token.",
            &Series::first_token);
  histogram("davit_time_between_tokens_seconds", "Gaps between the pieces of a stream.", &Series::between_tokens);
}

// HyperPod's dashboards have no teams, so an endpoint's series are added together.
void Meters::write_hyperpod(const Directory& directory, metrics::Page& page) const {
  struct Total {
    Labels labels;
    double invocations = 0;
    double errors = 0;
    metrics::LatencyHistogram latency;
    metrics::LatencyHistogram first_byte;
  };
  std::map<Key, Total> totals;
  for (const auto& [name, series] : series_) {
    const auto route = directory.by_key.find({std::get<0>(name), std::get<1>(name)});
    if (route == directory.by_key.end() || !route->second.endpoint->metrics.enabled) continue;
    if (std::get<2>(name) != route->second.endpoint->model) continue;
    Total& total = totals[route->first];
    total.labels = hyperpod_labels(*route->second.endpoint);
    for (const auto& [status, count] : series->requests) total.invocations += static_cast<double>(count);
    total.errors += static_cast<double>(series->client_errors + series->server_errors);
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
