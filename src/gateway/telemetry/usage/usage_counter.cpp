#include "gateway/telemetry/usage/usage_counter.hpp"

namespace davit::gateway {
namespace {

// Past the first, new rows lose their keys. Past the second, they are dropped.
constexpr size_t max_rows_with_keys = 100'000;
constexpr size_t max_rows = 120'000;
// Some engines answer to any name.
constexpr size_t max_unlisted_names = 100;
constexpr size_t max_name_bytes = 256;

// As times are stored, so that one interval ends just where the next begins.
WallTime whole_milliseconds(WallTime time) { return std::chrono::floor<std::chrono::milliseconds>(time); }

usage::Labels<std::string_view> idle_labels(const api::Endpoint& endpoint) {
  return {endpoint.key.ns, usage::idle_name, usage::idle_name,
          endpoint.model.empty() ? endpoint.key.name : endpoint.model};
}

usage::Labels<std::string> owned(const usage::Labels<std::string_view>& labels) {
  return {std::string(labels.ns), std::string(labels.team), std::string(labels.key), std::string(labels.model)};
}

}  // namespace

usage::Counts usage_of(const Tokens& tokens, const api::Endpoint& endpoint) {
  const auto count = [](const std::optional<std::uint64_t>& reported) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(reported.value_or(0), UINT32_MAX));
  };
  usage::Counts counts{.prompt_tokens = count(tokens.prompt),
                       .cached_tokens = std::min(count(tokens.cached), count(tokens.prompt)),
                       .output_tokens = count(tokens.output)};
  if (const std::optional<api::TokenPrices>& prices = endpoint.routing.token_prices) {
    counts.cost = (prices->prompt * static_cast<double>(counts.prompt_tokens - counts.cached_tokens)) +
                  (prices->cached * static_cast<double>(counts.cached_tokens)) +
                  (prices->output * static_cast<double>(counts.output_tokens));
  }
  return counts;
}

usage::Counts usage_of(const RequestRecord& record) {
  usage::Counts counts = record.endpoint ? usage_of(record.tokens, *record.endpoint) : usage::Counts();
  const bool has_failed = (record.status >= 400 && record.status != caller_left_status) || record.is_broken();
  counts += {.requests = 1, .errors = has_failed ? 1 : 0};
  if (record.was_taken()) counts += record.split.replica_time.counts;
  return counts += record.replica_time.counts;
}

UsageCounter::UsageCounter() : noted_at_(whole_milliseconds(WallClock::now())) {}

void UsageCounter::on_finished(const Request& /*request*/, const RequestRecord& record) {
  if (!record.is_inference) return;
  const usage::Counts counts = usage_of(record);
  const std::scoped_lock lock(mutex_);
  add(find_labels(record), counts);
  take_off_idle(record.replica_time);
  if (record.was_taken()) take_off_idle(record.split.replica_time);
}

void UsageCounter::take_off_idle(const ReplicaTime& time) {
  if (time.owner) add(idle_labels(*time.owner), {.gpu_seconds = -time.counts.gpu_seconds, .cost = -time.counts.cost});
}

usage::Labels<std::string> UsageCounter::labels_of(const RequestRecord& record) {
  const std::scoped_lock lock(mutex_);
  return owned(find_labels(record));
}

void UsageCounter::add_late(const usage::Labels<std::string>& labels, const usage::Counts& counts,
                            const ReplicaTime& time) {
  const std::scoped_lock lock(mutex_);
  take_off_idle(time);
  add({labels.ns, labels.team, labels.key, labels.model}, counts);
}

usage::Labels<std::string_view> UsageCounter::find_labels(const RequestRecord& record) {
  if (!record.endpoint) return {.team = record.team, .key = record.key_id};
  std::string_view model = record.is_model_listed ? record.model : record.endpoint->model;
  if (model.empty() && record.status / 100 == 2) {
    model = record.model.substr(0, max_name_bytes);
    if (!unlisted_models_.contains(model) && unlisted_models_.size() < max_unlisted_names) {
      unlisted_models_.emplace(model);
    }
    if (!unlisted_models_.contains(model)) model = usage::other_name;
  }
  if (model.empty() && unlisted_models_.contains(record.model)) model = record.model;
  return {record.endpoint->key.ns, record.team, record.key_id, model.substr(0, max_name_bytes)};
}

void UsageCounter::add(usage::Labels<std::string_view> labels, const usage::Counts& counts) {
  has_news_ = true;
  usage::Rows& rows = segment_for(WallClock::now()).rows;
  auto row = rows.find(labels);
  if (row == rows.end() && rows_ >= max_rows_with_keys && labels.key != usage::idle_name) {
    labels.key = usage::other_name;
    row = rows.find(labels);
  }
  if (row == rows.end() && rows_ >= max_rows) {
    dropped_ += counts.requests;
    return;
  }
  if (row == rows.end()) {
    row = rows.try_emplace(owned(labels)).first;
    ++rows_;
  }
  row->second += counts;
}

usage::Segment& UsageCounter::segment_for(WallTime now) {
  if (segments_.empty() || segments_.back().day < usage::day_of(now)) {
    segments_.push_back({.day = usage::day_of(now), .interval = {noted_at_, noted_at_}});
  }
  return segments_.back();
}

void UsageCounter::note_running(const RouteTable& table) {
  const std::scoped_lock noting(noting_mutex_);
  usage::Rows running;
  const auto take_from = [&](const Backend& backend) {
    auto [hardware, time] = backend.pool->take_running_time();
    if (backend.prefill_pool) {
      const auto [prefill_hardware, prefill_time] = backend.prefill_pool->take_running_time();
      hardware += prefill_hardware;
      time += prefill_time;
    }
    if (time != usage::Counts()) running[owned(idle_labels(*backend.endpoint))] += time;
    return hardware;
  };
  std::ranges::for_each(std::exchange(running_backends_, {}), take_from);
  Hardware total;
  for (const Backend& backend : table.backends) {
    const Hardware hardware = take_from(backend);
    if (hardware != Hardware()) running_backends_.push_back(backend);
    total += hardware;
  }

  const std::scoped_lock lock(mutex_);
  has_news_ = std::exchange(last_running_, total) != total || has_news_;
  const WallTime now = whole_milliseconds(WallClock::now());
  usage::Segment& segment = segment_for(now);
  // An interval has a length even if the clock has been set back.
  segment.interval.to = noted_at_ = std::max(now, noted_at_ + 1ms);
  for (const auto& [labels, time] : running) segment.running[labels] += time;
}

bool UsageCounter::has_news() const {
  const std::scoped_lock lock(mutex_);
  return has_news_;
}

std::vector<usage::Segment> UsageCounter::take() {
  const std::scoped_lock lock(mutex_);
  rows_ = 0;
  has_news_ = false;
  std::erase_if(segments_, [](const usage::Segment& each) { return each.rows.empty() && each.running.empty(); });
  return std::exchange(segments_, {});
}

}  // namespace davit::gateway
