#include "gateway/monitor/monitor.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "engines/metrics.hpp"
#include "gateway/upstream/upstream_call.hpp"
#include "http/wakeable_timer.hpp"

namespace davit::gateway {
namespace {

using http::Task;

constexpr Duration call_timeout = 2s;
// How soon a watch notices that its pool has become busy, or that its replica has left.
constexpr Duration longest_sleep = 250ms;
// Between readings of an idle pool, the second for each replica that the gateway has in all.
constexpr Duration idle_interval = 1s;
constexpr Duration idle_interval_per_replica = 10ms;
// Adapters are loaded while an engine runs.
constexpr Duration models_interval = 5s;
constexpr Duration awaited_adapter_interval = 250ms;
// A replica takes no request before its first list, which says what it calls the model. After this it goes without.
constexpr Duration first_models_timeout = 20s;
constexpr Duration refused_probe_backoff = 10s;
// llama.cpp notices that the caller of a plain answer has left only after a second in which it has answered nothing,
// not even for its metrics. Until then it goes on generating.
constexpr Duration llama_cancel_pause = 1250ms;

// Code::not_found stands for a server that has no metrics of an engine's, which is no fault.
Result<routing::LoadReport> read_report(const Result<UpstreamResponse>& page) {
  if (!page) return fail(page.error());
  if (page->status != 200) {
    const bool has_none = page->status < 500 || page->status == 501;
    return fail(has_none ? Code::not_found : Code::unavailable, "the answer was {}", page->status);
  }
  engines::EngineMetrics reading = TRY(engines::read_metrics(page->body));
  if (!reading.running || !reading.waiting) {
    return fail(Code::not_found, "the page has no known count of running and waiting requests");
  }
  for (std::string& id : reading.active_adapters) {
    if (const std::string_view name = api::adapter_name_in(id); !name.empty()) id.resize(name.size());
  }
  return routing::LoadReport{.running = *reading.running,
                             .waiting = *reading.waiting,
                             .cache_usage = reading.cache_usage.value_or(0),
                             .computed_tokens = reading.computed_tokens,
                             .cache_tokens = reading.cache_tokens,
                             .progress = reading.progress,
                             .ranks = reading.ranks,
                             .active_adapters = std::move(reading.active_adapters),
                             .max_adapters = reading.max_adapters};
}

ModelList read_models(const UpstreamResponse& answer) {
  const Json listing = parse_json(answer.body).value_or(Json());
  ModelList listed = ModelList::read(listing);
  const bool lists_none = answer.status / 100 == 2 && !at(listing, "data").is_array();
  listed.is_ordinary = lists_none || answer.status == 404 || answer.status == 405;
  return listed;
}

bool is_temporary_failure(const Result<UpstreamResponse>& answer) {
  return !answer || answer->status == 429 || (answer->status >= 502 && answer->status <= 504);
}

// The least work that needs the model itself. An engine takes the one that suits its model, and refuses the other.
std::array<std::pair<std::string_view, Json>, 2> probes_for(const std::string& model) {
  return {{{"/v1/completions", {{"model", model}, {"prompt", "Hi"}, {"max_tokens", 1}}},
           {"/v1/embeddings", {{"model", model}, {"input", "Hi"}}}}};
}

}  // namespace

class Monitor::Watch {
 public:
  Watch(Monitor& monitor, Target target)
      : monitor_(monitor),
        target_(std::move(target)),
        replica_(*target_.replica),
        timer_(monitor.loop_),
        connections_(monitor.loop_) {}

  Task<> run() {
    while (is_wanted()) {
      if (Clock::now() >= models_due_ || expects_other_adapters()) co_await ask_for_models();
      if (is_wanted() && Clock::now() >= reading_due()) co_await read_metrics();
      if (is_wanted()) co_await check_progress();
      // A pod that is leaving waits for its last connection to close, and an engine closes those that are idle.
      const Duration until_reading = reading_due() - Clock::now();
      if (until_reading > idle_interval / 2) connections_.clear();
      if (is_wanted()) co_await timer_.sleep(std::min(until_reading, longest_sleep));
    }
  }

  void interrupt_if_unwanted() {
    if (is_wanted()) return;
    if (call_) call_->channel().close();
    timer_.wake();
  }

 private:
  using enum UpstreamCall::Connection;

  [[nodiscard]] bool is_wanted() const { return !replica_.retired && !monitor_.stopping_; }

  [[nodiscard]] bool expects_other_adapters() const {
    if (Clock::now() < models_asked_at_ + awaited_adapter_interval) return false;
    bool expects = replica_.has_stale_list;
    target_.pool->under_lock([&] { expects = expects || replica_.awaits_adapter(); });
    return expects;
  }

  [[nodiscard]] TimePoint reading_due() const {
    if (replica_.spec.metrics_path.empty()) return TimePoint::max();
    const Duration idle = std::max<Duration>(idle_interval, idle_interval_per_replica * monitor_.watches_.size());
    return read_at_ + std::max(target_.pool->reading_interval().value_or(idle), backoff_);
  }

  Task<Result<UpstreamResponse>> get(std::string_view path, UpstreamCall::Connection kind, Duration timeout) {
    const UpstreamRequest request{.method = "GET", .path = path, .fields = "Accept: */*\r\n"};
    co_return co_await fetch(request, kind, timeout);
  }

  Task<Result<UpstreamResponse>> fetch(const UpstreamRequest& request, UpstreamCall::Connection kind,
                                       Duration timeout) {
    call_.emplace(connections_, target_.replica, kind);
    Result<UpstreamResponse> response = co_await call_->fetch(request, timeout);
    call_.reset();
    if (has_metrics_port()) connections_.clear();
    co_return response;
  }

  [[nodiscard]] bool has_metrics_port() const { return replica_.spec.metrics_port != replica_.spec.address.port; }

  Task<> check_progress() {
    const bool may_probe =
        has_had_metrics_ && model_list_ && !model_list_->models.empty() && Clock::now() >= probe_due_;
    const bool is_stalled = target_.pool->check_progress(replica_, may_probe);
    if (std::exchange(was_stalled_, is_stalled) != is_stalled) {
      probe_timeouts_.reset();
      log::write(
          is_stalled ? log::Level::warning : log::Level::info,
          fmt::format("{}: {}", replica_.name,
                      is_stalled ? "it has requests and shows no progress, so it is avoided" : "it works again"));
    }
    if (!is_stalled || !may_probe) co_return;
    target_.pool->check_progress(replica_, true);
    const bool takes_probes = co_await probe();
    if (!takes_probes) probe_due_ = Clock::now() + refused_probe_backoff;
    if (is_wanted()) target_.pool->check_progress(replica_, takes_probes);
  }

  // False if the engine will not work for it, as when it has gone. Callers' requests are then the
  // trials.
  Task<bool> probe() {
    const auto probes = probes_for(model_list_->models.front());
    for (const auto& [path, body] : probes) {
      const std::string text = to_text(body);
      const UpstreamRequest request{
          .method = "POST", .path = path, .fields = json_content_field, .body = EditedBody(text)};
      const Result<UpstreamResponse> answer = co_await fetch(request, pooled, probe_timeouts_.next());
      if (failed_with(answer, Code::expired)) co_return true;
      if (!answer) {
        target_.pool->under_lock([this] { replica_.stall.cap_overdue(); });
        break;
      }
      if (answer->status == 200) {
        replica_.has_output = true;
        co_return true;
      }
      if (!is_wanted()) break;
    }
    co_return false;
  }

  Task<> ask_for_models() {
    models_asked_at_ = Clock::now();
    const Duration timeout = model_list_ ? call_timeout : std::max(call_timeout, first_models_deadline_ - Clock::now());
    const Result<UpstreamResponse> answer = co_await get("/v1/models", pooled, timeout);
    // A pod is ready, so its answer is near. A back end may be down for long, and must not hold up a gateway's start.
    const bool awaits_first = !model_list_ && replica_.spec.is_pod() && Clock::now() < first_models_deadline_;
    if (awaits_first && is_temporary_failure(answer)) {
      models_due_ = Clock::now() + longest_sleep;
      co_return;
    }
    const bool has_answered = answer && answer->status < 500 && answer->status != 429;
    ModelList listed = has_answered ? read_models(*answer) : ModelList();
    listed.is_ordinary = listed.is_ordinary && !replica_.spec.is_known_engine;
    // An engine that has listed models does not come to serve any by failing to.
    const bool may_have_none = !model_list_ || model_list_->models.empty();
    const bool is_answer = !listed.models.empty() || (may_have_none && has_answered);
    if (is_answer) retries_.reset();
    const Duration interval = listed.models.empty() ? 12 * models_interval : models_interval;
    models_due_ = Clock::now() + (is_answer ? interval : retries_.next());
    const bool was_stale = is_answer && replica_.has_stale_list.exchange(false);
    if (model_list_ && (!is_answer || (listed == *model_list_ && !was_stale))) co_return;
    model_list_ = listed;
    replica_.is_ordinary = listed.is_ordinary;
    // No request may find an adapter in the replica's lists without the name to send for it.
    target_.pool->under_lock([&] {
      replica_.loaded_adapters = listed.loaded;
      std::erase_if(replica_.adapters,
                    [&](const auto& name) { return std::ranges::count(listed.adapters, name) == 0; });
    });
    target_.pool->set_models(replica_, listed);
    if (is_wanted()) target_.on_models(listed);
  }

  Task<> read_metrics() {
    const UpstreamCall::Connection kind = has_metrics_port() ? metrics_port : pooled;
    const Result<UpstreamResponse> page = co_await get(replica_.spec.metrics_path, kind, call_timeout);
    if (!is_wanted()) co_return;
    Result<routing::LoadReport> report = read_report(page);
    read_at_ = Clock::now();
    if (report) {
      backoffs_.reset();
      backoff_ = {};
      has_had_metrics_ = true;
    } else {
      note_failure(report.error());
    }
    target_.pool->observe(replica_, report ? std::optional(std::move(*report)) : std::nullopt);
    if (report && has_foreign_requests() && page->body.contains("\nllamacpp:")) backoff_ = llama_cancel_pause;
  }

  // They include those whose callers have left.
  [[nodiscard]] bool has_foreign_requests() const {
    bool has_any = false;
    target_.pool->under_lock([&] { has_any = replica_.foreign_requests > 0; });
    return has_any;
  }

  void note_failure(const Error& error) {
    const bool has_none = error.code == Code::not_found && !has_had_metrics_;
    backoff_ = has_none ? backoffs_.next() : idle_interval;
    if (!has_none) ++replica_.bad_metrics;
    if (error.message == last_error_ || read_at_ < quiet_until_) return;
    last_error_ = error.message;
    quiet_until_ = read_at_ + 10s;
    log::write(has_none ? log::Level::info : log::Level::warning,
               fmt::format("{}: cannot read {}, so only the gateways' own load on it is known: {}", replica_.name,
                           replica_.spec.metrics_path, last_error_));
  }

  Monitor& monitor_;
  Target target_;
  Replica& replica_;
  http::WakeableTimer timer_;
  ConnectionPool connections_;
  std::optional<UpstreamCall> call_;

  std::optional<ModelList> model_list_;
  TimePoint first_models_deadline_ = Clock::now() + first_models_timeout;
  TimePoint models_due_;
  TimePoint models_asked_at_;
  Backoff retries_{500ms, models_interval};

  TimePoint read_at_;
  Duration backoff_{};
  Backoff backoffs_{2s, 1min};
  bool has_had_metrics_ = false;
  std::string last_error_;
  TimePoint quiet_until_;

  bool was_stalled_ = false;
  TimePoint probe_due_;
  Backoff probe_timeouts_{call_timeout, 10s};
};

Monitor::Monitor() = default;

Monitor::~Monitor() {
  loop_.post([this] { stopping_ = true; });
  drop_retired();
  while (unfinished_ > 0) sleep_for(1ms, {});
}

void Monitor::watch(Target target) {
  if (target.wants_events) subscriber_.follow(target.pool, target.replica);
  ++unfinished_;
  loop_.post([this, own = std::move(target)]() mutable { run(std::move(own)); });
}

void Monitor::drop_retired() {
  loop_.post([this] {
    for (Watch* watch : std::list(watches_)) watch->interrupt_if_unwanted();
  });
}

http::Detached Monitor::run(Target target) {
  {
    Watch watch(*this, std::move(target));
    const auto place = watches_.insert(watches_.end(), &watch);
    co_await watch.run();
    watches_.erase(place);
  }
  --unfinished_;
}

}  // namespace davit::gateway
