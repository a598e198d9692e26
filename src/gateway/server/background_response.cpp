#include "gateway/server/background_response.hpp"

#include "gateway/dispatch/response_id.hpp"
#include "gateway/upstream/upstream_call.hpp"
#include "http/wakeable_timer.hpp"

namespace davit::gateway {
namespace {

constexpr Duration follow_timeout = 2s;

http::Task<Tokens> await_usage(Worker& worker, const BackgroundResponse& response) {
  const std::string path = fmt::format("{}/{}", responses_path, response.engine_id);
  const UpstreamRequest request{.method = "GET", .path = path};
  const TimePoint deadline = Clock::now() + worker.state.settings.answer_timeout;
  http::WakeableTimer timer(worker.loop);
  for (Backoff pace(100ms, 1s); !worker.closing && !response.replica->retired && Clock::now() < deadline;) {
    co_await timer.sleep(pace.next());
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

}  // namespace

http::Detached follow_response(Worker& worker, BackgroundResponse response) {
  ++worker.state.background_responses;
  {
    BackgroundResponse own = std::move(response);
    const Tokens tokens = co_await await_usage(worker, own);
    const usage::Counts used = usage_of(tokens, *own.endpoint);
    if (own.caller) own.caller->charge(used, own.permits);
    if (const auto& writer = worker.state.telemetry.usage) writer->counter().add_late(own.labels, used);
    worker.state.telemetry.metrics.add_late(*own.series, tokens);
  }
  --worker.state.background_responses;
}

}  // namespace davit::gateway
