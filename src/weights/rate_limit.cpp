#include "weights/rate_limit.hpp"

#include "base/text.hpp"
#include "http/address.hpp"

namespace davit::weights {
namespace {

constexpr int max_calls = 12;
// The hub's quotas are for five minutes.
constexpr Duration longest_wait = 5min;

std::optional<Duration> wait_asked_by(const http::Response& response) {
  const std::string_view retry_after = response.header("retry-after");
  if (response.status != 429 && (response.status != 503 || retry_after.empty())) return std::nullopt;
  std::optional<int> seconds = parse_number<int>(retry_after);
  for (const std::string_view part : split(response.header("ratelimit"), ';')) {
    if (!seconds && trim(part).starts_with("t=")) seconds = parse_number<int>(trim(part).substr(2));
  }
  return seconds.value_or(0) * 1s;
}

}  // namespace

std::string RateLimit::Wait::text() const { return "waiting on the rate limit of " + server; }

Result<> RateLimit::run_within_limit(const std::string& server, const std::stop_token& stop,
                                     const Attempt& call) const {
  Backoff backoff(500ms, 30s);
  for (int calls = 1;; ++calls) {
    for (auto wait = current(); wait && wait->server == server; wait = current()) {
      if (!sleep_for(wait->until - Clock::now(), stop)) return fail(Code::unavailable, "the call was cancelled");
    }
    const std::optional<Duration> asked = call();
    if (!asked || calls == max_calls) return {};
    const TimePoint until = Clock::now() + (*asked > 0s ? std::min(*asked, longest_wait) : backoff.next());
    {
      const std::scoped_lock lock(mutex_);
      if (until > wait_.until) wait_ = {server, until};
    }
    if (!sleep_for(until - Clock::now(), stop)) return fail(Code::unavailable, "the call was cancelled");
  }
}

Result<http::Response> RateLimit::send(const http::Client& client, const http::Request& request) const {
  Result<http::Response> response;
  TRY(run_within_limit(origin_of(request.url), request.stop, [&] {
    response = client.send(request);
    return response ? wait_asked_by(*response) : std::nullopt;
  }));
  return response;
}

std::optional<RateLimit::Wait> RateLimit::current() const {
  const std::scoped_lock lock(mutex_);
  return Clock::now() < wait_.until ? std::optional(wait_) : std::nullopt;
}

std::string origin_of(const std::string& url) {
  const auto parsed = http::parse_url(url);
  return parsed ? parsed->origin() : "";
}

}  // namespace davit::weights
