#include "gateway/monitor.hpp"

#include "base/log.hpp"
#include "engines/metrics.hpp"
#include "gateway/fetch.hpp"
#include "http/alarm.hpp"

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
constexpr Duration catalogue_interval = 5s;
constexpr Duration refused_probe_rest = 10s;
// llama.cpp notices that the caller of a plain answer has left only after a second in which it has answered nothing,
// not even for its metrics. Until then it goes on generating.
constexpr Duration llama_cancel_pause = 1250ms;

// Code::not_found stands for a server that has no metrics of an engine's, which is no fault.
Result<routing::Report> read_report(const Result<Fetched>& page) {
  if (!page) return fail(page.error());
  if (page->status != 200) {
    const bool has_none = page->status < 500 || page->status == 501;
    return fail(has_none ? Code::not_found : Code::unavailable, "the answer was {}", page->status);
  }
  engines::Reading reading = TRY(engines::read_metrics(page->body));
  if (!reading.running || !reading.waiting) {
    return fail(Code::not_found, "the page has no known count of running and waiting requests");
  }
  return routing::Report{.running = *reading.running,
                         .waiting = *reading.waiting,
                         .cache_usage = reading.cache_usage.value_or(0),
                         .computed_tokens = reading.computed_tokens,
                         .cache_tokens = reading.cache_tokens,
                         .progress = reading.progress,
                         .ranks = reading.ranks,
                         .active_adapters = std::move(reading.active_adapters),
                         .max_adapters = reading.max_adapters};
}

// The least work that needs the model itself. An engine takes the one that suits its model, and refuses the other.
std::array<std::pair<std::string_view, Json>, 2> probes_for(const std::string& model) {
  return {{{"/v1/completions", {{"model", model}, {"prompt", "Hi"}, {"max_tokens", 1}}},
           {"/v1/embeddings", {{"model", model}, {"input", "Hi"}}}}};
}

}  // namespace

class Monitor::Watch {
 public:
  Watch(Monitor& monitor, Subject subject)
      : monitor_(monitor), subject_(std::move(subject)), replica_(*subject_.replica), alarm_(monitor.loop_) {}

  Task<bool> run() {
    while (is_wanted()) {
      if (Clock::now() >= catalogue_due_) co_await ask_for_models();
      if (is_wanted() && Clock::now() >= reading_due()) co_await read_metrics();
      if (is_wanted()) co_await check_progress();
      // A pod that is leaving waits for its last connection to close, and an engine closes those that are idle.
      const Duration until_reading = reading_due() - Clock::now();
      if (until_reading > idle_interval / 2) upstream_.reset();
      if (is_wanted()) co_await alarm_.sleep(std::min(until_reading, longest_sleep));
    }
    co_return true;
  }

  void interrupt() {
    if (upstream_) upstream_->connection.close();
    alarm_.wake();
  }

 private:
  [[nodiscard]] bool is_wanted() const { return !replica_.retired && !monitor_.stopping_; }

  [[nodiscard]] TimePoint reading_due() const {
    if (replica_.where.metrics_path.empty()) return TimePoint::max();
    const Duration idle = std::max<Duration>(idle_interval, idle_interval_per_replica * monitor_.watches_.size());
    return read_at_ + std::max(subject_.pool->reading_interval().value_or(idle), rest_);
  }

  Task<Result<Fetched>> get(const http::SocketAddress& address, std::string_view path) {
    return call(address, fmt::format("GET {} HTTP/1.1\r\n{}Accept: */*\r\n\r\n", path, replica_.fields), call_timeout);
  }

  Task<Result<Fetched>> post(std::string_view path, const std::string& body, Duration timeout) {
    return call(replica_.socket,
                fmt::format("POST {} HTTP/1.1\r\n{}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                            path, replica_.fields, body.size(), body),
                timeout);
  }

  Task<Result<Fetched>> call(const http::SocketAddress& address, std::string request, Duration timeout) {
    std::array pieces{std::string_view(request)};
    if (!upstream_ || !upstream_->connection.is_quiet()) upstream_ = std::make_unique<Upstream>(monitor_.loop_);
    Result<Fetched> answer = co_await fetch(*upstream_, replica_, address, pieces, timeout);
    if (!answer || !answer->reusable || replica_.where.metrics_port != replica_.where.address.port) upstream_.reset();
    co_return answer;
  }

  Task<bool> check_progress() {
    const bool may_probe = has_had_metrics_ && catalogue_ && !catalogue_->models.empty() && Clock::now() >= probe_due_;
    const bool is_stalled = subject_.pool->check_progress(replica_, may_probe);
    if (std::exchange(was_stalled_, is_stalled) != is_stalled) {
      probe_timeouts_.reset();
      log::write(
          is_stalled ? log::Level::warning : log::Level::info,
          fmt::format("{}: {}", replica_.name,
                      is_stalled ? "it has requests and shows no progress, so it is avoided" : "it works again"));
    }
    if (!is_stalled || !may_probe) co_return true;
    subject_.pool->check_progress(replica_, true);
    const bool takes_probes = co_await probe();
    if (!takes_probes) probe_due_ = Clock::now() + refused_probe_rest;
    if (is_wanted()) subject_.pool->check_progress(replica_, takes_probes);
    co_return true;
  }

  // False if the engine will not work for it, as when it has gone. Callers' requests are then the
  // trials.
  Task<bool> probe() {
    const auto probes = probes_for(catalogue_->models.front());
    for (const auto& [path, body] : probes) {
      const std::string text = to_text(body);
      const Result<Fetched> answer = co_await post(path, text, probe_timeouts_.next());
      if (failed_with(answer, Code::expired)) co_return true;
      if (!answer) {
        subject_.pool->under_lock([this] { replica_.stall.excuse(); });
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

  Task<bool> ask_for_models() {
    const Result<Fetched> answer = co_await get(replica_.socket, "/v1/models");
    const bool has_spoken = answer && answer->status < 500 && answer->status != 429;
    const Catalogue listed = has_spoken ? Catalogue::read(parse_json(answer->body).value_or(Json())) : Catalogue();
    // An engine that has listed models does not come to serve any by failing to.
    const bool may_have_none = !catalogue_ || catalogue_->models.empty();
    const bool is_answer = !listed.models.empty() || (may_have_none && has_spoken);
    if (is_answer) retries_.reset();
    const Duration interval = listed.models.empty() ? 12 * catalogue_interval : catalogue_interval;
    catalogue_due_ = Clock::now() + (is_answer ? interval : retries_.next());
    if (catalogue_ && (!is_answer || listed == *catalogue_)) co_return true;
    catalogue_ = listed;
    subject_.pool->set_catalogue(replica_, listed);
    if (is_wanted()) subject_.on_catalogue(listed);
    co_return true;
  }

  Task<bool> read_metrics() {
    const Result<Fetched> page = co_await get(replica_.metrics_socket, replica_.where.metrics_path);
    if (!is_wanted()) co_return true;
    Result<routing::Report> report = read_report(page);
    read_at_ = Clock::now();
    if (report) {
      rests_.reset();
      rest_ = {};
      has_had_metrics_ = true;
    } else {
      note_failure(report.error());
    }
    subject_.pool->observe(replica_, report ? std::optional(std::move(*report)) : std::nullopt);
    if (report && has_foreign_requests() && page->body.contains("\nllamacpp:")) rest_ = llama_cancel_pause;
    co_return true;
  }

  // They include those whose callers have left.
  [[nodiscard]] bool has_foreign_requests() const {
    bool has_any = false;
    subject_.pool->under_lock([&] { has_any = replica_.foreign_requests > 0; });
    return has_any;
  }

  void note_failure(const Error& error) {
    const bool has_none = error.code == Code::not_found && !has_had_metrics_;
    rest_ = has_none ? rests_.next() : idle_interval;
    if (!has_none) ++replica_.bad_metrics;
    if (error.message == complaint_ || read_at_ < quiet_until_) return;
    complaint_ = error.message;
    quiet_until_ = read_at_ + 10s;
    log::write(has_none ? log::Level::info : log::Level::warning,
               fmt::format("{}: cannot read {}, so only this gateway's own load on it is known: {}", replica_.name,
                           replica_.where.metrics_path, complaint_));
  }

  Monitor& monitor_;
  Subject subject_;
  Replica& replica_;
  http::Alarm alarm_;
  std::unique_ptr<Upstream> upstream_;

  std::optional<Catalogue> catalogue_;
  TimePoint catalogue_due_;
  Backoff retries_{500ms, catalogue_interval};

  TimePoint read_at_;
  Duration rest_{};
  Backoff rests_{2s, 1min};
  bool has_had_metrics_ = false;
  std::string complaint_;
  TimePoint quiet_until_;

  bool was_stalled_ = false;
  TimePoint probe_due_;
  Backoff probe_timeouts_{call_timeout, 10s};
};

Monitor::Monitor() = default;

Monitor::~Monitor() {
  loop_.post([this] {
    stopping_ = true;
    for (Watch* watch : std::list(watches_)) watch->interrupt();
  });
  while (unfinished_ > 0) sleep_for(1ms, {});
}

void Monitor::watch(Subject subject) {
  if (subject.wants_events) feeds_.follow(subject.pool, subject.replica);
  ++unfinished_;
  loop_.post([this, own = std::move(subject)]() mutable { run(std::move(own)); });
}

http::Detached Monitor::run(Subject subject) {
  {
    Watch watch(*this, std::move(subject));
    const auto place = watches_.insert(watches_.end(), &watch);
    co_await watch.run();
    watches_.erase(place);
  }
  --unfinished_;
}

}  // namespace davit::gateway
