#include "gateway/background_response.hpp"

#include "gateway/fetch.hpp"
#include "gateway/response_id.hpp"
#include "http/alarm.hpp"

namespace davit::gateway {
namespace {

constexpr Duration follow_timeout = 2s;

http::Task<Tokens> await_usage(Worker& worker, const BackgroundResponse& response) {
  const std::string request =
      fmt::format("GET {}/{} HTTP/1.1\r\n{}\r\n", responses_path, response.engine_id, response.replica->fields);
  const TimePoint deadline = Clock::now() + worker.shared.settings.answer_timeout;
  http::Alarm alarm(worker.loop);
  for (Backoff pace(100ms, 1s); !worker.closing && !response.replica->retired && Clock::now() < deadline;) {
    co_await alarm.sleep(pace.next());
    std::array pieces{std::string_view(request)};
    const Result<Fetched> answer = co_await fetch(worker.upstreams, response.replica, pieces, follow_timeout);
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
  ++worker.shared.background_responses;
  {
    BackgroundResponse own = std::move(response);
    const Tokens tokens = co_await await_usage(worker, own);
    own.permit.settle(tokens.total());
    worker.shared.meters.add_late(*own.series, tokens);
  }
  --worker.shared.background_responses;
}

}  // namespace davit::gateway
