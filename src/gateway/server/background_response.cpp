#include "gateway/server/background_response.hpp"

#include "gateway/dispatch/response_id.hpp"
#include "gateway/upstream/upstream_call.hpp"
#include "http/wakeable_timer.hpp"

namespace davit::gateway {
namespace {

constexpr Duration follow_timeout = 2s;

// `batch` becomes the most requests that the engine was seen to run meanwhile.
http::Task<Tokens> await_usage(Worker& worker, const BackgroundResponse& response, double& batch) {
  const std::string path = fmt::format("{}/{}", responses_path, response.engine_id);
  const UpstreamRequest request{.method = "GET", .path = path};
  const TimePoint deadline = Clock::now() + worker.state.settings.answer_timeout;
  http::WakeableTimer timer(worker.loop);
  for (Backoff pace(100ms, 1s); !worker.closing && !response.replica->retired && Clock::now() < deadline;) {
    co_await timer.sleep(pace.next());
    response.pool->under_lock([&] {
      if (const auto& report = response.replica->report) batch = std::max(batch, report->running);
    });
    UpstreamCall call(worker.connections, response.replica);
    const Result<UpstreamResponse> answer = co_await call.fetch(request, follow_timeout);
    if (!answer || answer->status >= 500) continue;
    const std::string status = text_at(parse_json(answer->body).value_or(Json()), "status");
    if (status == "queued" || status == "in_progress") continue;
    UsageReader usage;
    co_return usage.observe(answer->body, false) ? usage.reported() : response.estimate;
  }
  co_return response.estimate;
}

// It has had no booking on its replica, so its time is worked out from its tokens.
ReplicaTime time_of(const BackgroundResponse& response, const usage::Counts& used, double batch, Duration elapsed) {
  ReplicaTime time;
  response.pool->under_lock([&] {
    const double seconds = response.replica->latency.seconds_for(
        static_cast<double>(used.prompt_tokens - used.cached_tokens), static_cast<double>(used.output_tokens) / batch,
        static_cast<double>(used.prompt_tokens));
    time = response.replica->charge_for(std::min(seconds, to_seconds(elapsed)));
  });
  return time;
}

}  // namespace

http::Detached follow_response(Worker& worker, BackgroundResponse response) {
  ++worker.state.background_responses;
  {
    BackgroundResponse own = std::move(response);
    const TimePoint began = Clock::now();
    double batch = 1;
    const Tokens tokens = co_await await_usage(worker, own, batch);
    usage::Counts used = usage_of(tokens, *own.endpoint);
    const ReplicaTime time = time_of(own, used, batch, Clock::now() - began);
    used += time.counts;
    if (own.caller) own.caller->charge(used, own.permits);
    if (const auto& writer = worker.state.telemetry.usage) writer->counter().add_late(own.labels, used, time);
    worker.state.telemetry.metrics.add_late(*own.series, tokens);
  }
  --worker.state.background_responses;
}

}  // namespace davit::gateway
