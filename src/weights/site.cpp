#include "weights/site.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "http/address.hpp"

namespace davit::weights {
namespace {

constexpr int max_calls = 12;
constexpr size_t max_idle_targets = 64;
// The hub's quotas are for five minutes.
constexpr Duration longest_wait = 5min;

std::string origin_of(const std::string& url) {
  const auto parsed = http::parse_url(url);
  return parsed ? parsed->origin() : "";
}

Duration wait_asked_by(const http::Response& response) {
  std::optional<int> seconds = parse_number<int>(response.header("retry-after"));
  for (const std::string_view part : split(response.header("ratelimit"), ';')) {
    if (!seconds && trim(part).starts_with("t=")) seconds = parse_number<int>(trim(part).substr(2));
  }
  return std::min<Duration>(seconds.value_or(2) * 1s, longest_wait);
}

}  // namespace

Site::Site(const std::string& url, http::Headers credentials)
    : origin_(origin_of(url)), credentials_(std::move(credentials)) {}

Result<http::Response> Site::call(http::Request request) const {
  return follow(std::move(request), [](const std::string& /*url*/) {});
}

Result<http::Response> Site::fetch(http::Request request) const {
  const std::shared_ptr<Target> target = target_of(request.url);
  std::unique_lock lock(target->mutex);
  std::string used = target->url;
  if (!used.empty()) {
    request.url = used;
    lock.unlock();
  }
  Result<http::Response> response = follow(std::move(request), [&](const std::string& url) {
    if (!lock) return;
    target->url = used = url;
    lock.unlock();
  });
  if (!lock) lock.lock();
  // A signed URL expires, and asking the site again gives a new one.
  if ((!response || !response->ok()) && target->url == used) target->url.clear();
  return response;
}

Result<http::Response> Site::follow(http::Request request,
                                    const std::function<void(const std::string&)>& on_arrival) const {
  const http::Headers plain_headers = request.headers;
  if (request.sink) {
    request.sink = [&, sink = std::move(request.sink)](const http::Response& head, std::string_view piece) {
      on_arrival(request.url);
      return sink(head, piece);
    };
  }
  for (int calls = 1;; ++calls) {
    const bool is_own = origin_of(request.url) == origin_;
    request.headers = plain_headers;
    if (is_own) request.headers.insert(request.headers.end(), credentials_.begin(), credentials_.end());
    if (!is_own) on_arrival(request.url);
    http::Response response = TRY(client_.send(request));
    if (response.ok() || (request.method == "HEAD" && !response.header("x-linked-size").empty())) return response;

    if (calls < max_calls && !response.redirect.empty()) {
      request.url = response.redirect;
    } else if (calls < max_calls && response.status == 429) {
      const Duration wait = wait_asked_by(response);
      log::info("{} is limiting requests; waiting {}", origin_of(request.url), format_duration(wait));
      if (!sleep_for(wait, request.stop)) return fail(Code::unavailable, "the call was cancelled");
    } else if (is_own) {
      return response;
    } else {
      return fail(Code::unavailable, "the file server {} answered {}", origin_of(request.url), response.status);
    }
  }
}

std::shared_ptr<Site::Target> Site::target_of(const std::string& url) const {
  const std::scoped_lock lock(mutex_);
  if (targets_.size() > max_idle_targets) {
    std::erase_if(targets_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  return targets_.try_emplace(url, std::make_shared<Target>()).first->second;
}

Code code_for_status(int status) {
  if (status == 401 || status == 403) return Code::denied;
  if (status == 404 || status == 410) return Code::not_found;
  return status >= 500 || status == 408 || status == 429 ? Code::unavailable : Code::invalid;
}

}  // namespace davit::weights
