#include "weights/origin_client.hpp"

#include "base/text.hpp"

namespace davit::weights {
namespace {

constexpr int max_redirects = 12;
constexpr size_t max_idle_links = 64;
// How often one request may find that its link has expired, before that counts as a failure.
constexpr int max_renewals = 3;
// One failure is its connection's. This many, with no success between them, may be the file server's.
constexpr int failures_before_renewal = 3;

// To the caller, a refused link is one more failure of the other side.
Result<http::Response> as_retryable(Result<http::Response> response) {
  if (failed_with(response, Code::expired)) response.error().code = Code::unavailable;
  return response;
}

}  // namespace

OriginClient::OriginClient(const std::string& url, http::Headers credentials, const RateLimit& rate_limit)
    : origin_(origin_of(url)), credentials_(std::move(credentials)), rate_limit_(rate_limit) {
  reconnect();
}

Result<http::Response> OriginClient::call(http::Request request) const {
  return as_retryable(follow(std::move(request), [](const std::string& /*url*/) { return true; }));
}

Result<http::Response> OriginClient::fetch(const http::Request& request) const {
  const std::shared_ptr<Link> link = link_of(request.url);
  for (int renewals = 0;; ++renewals) {
    std::unique_lock lock(link->mutex);
    const bool is_fresh = link->url.empty();
    const int version = link->version + (is_fresh ? 1 : 0);
    std::optional<Result<http::Response>> response = is_fresh ? resolve(request, *link, lock) : std::nullopt;
    if (!response) {
      http::Request direct = request;
      direct.url = link->url;
      lock.unlock();
      response = follow(std::move(direct), [](const std::string& /*url*/) { return true; });
    }

    if (!lock) lock.lock();
    const bool is_answered = response->has_value();
    const bool is_refused = failed_with(*response, Code::expired) || (is_answered && !(*response)->ok());
    if (link->version == version) {
      link->failures_in_a_row = is_answered ? 0 : link->failures_in_a_row + 1;
      if (is_refused || link->failures_in_a_row >= failures_before_renewal) link->url.clear();
    }
    if (!is_refused || is_fresh || renewals == max_renewals) return as_retryable(std::move(*response));
  }
}

std::optional<Result<http::Response>> OriginClient::resolve(http::Request request, Link& link,
                                                            std::unique_lock<std::mutex>& lock) const {
  const auto is_range = [](const auto& header) { return equal_ignoring_case(header.first, "range"); };
  const bool has_range = std::ranges::any_of(request.headers, is_range);
  const bool hides_range = has_range && !serves_files_;
  if (hides_range) std::erase_if(request.headers, is_range);
  bool is_resolved = false;
  Result<http::Response> response = follow(std::move(request), [&](const std::string& url) {
    if (std::exchange(is_resolved, true)) return true;
    const bool is_own = origin_of(url) == origin_;
    if (has_range) serves_files_ = is_own;
    const bool may_be_for_one_range = has_range && !hides_range && !is_own;
    if (!may_be_for_one_range) link.url = url;
    link.failures_in_a_row = 0;
    ++link.version;
    if (!hides_range) lock.unlock();
    return !hides_range;
  });
  if (hides_range && is_resolved) return std::nullopt;
  return response;
}

void OriginClient::reconnect() const {
  const std::scoped_lock lock(mutex_);
  client_ = std::make_shared<const http::Client>(http::ClientOptions{.is_for_files = true});
  links_.clear();
}

Result<http::Response> OriginClient::follow(http::Request request, const OnResolved& on_resolved) const {
  const auto abandoned = [] { return fail(Code::unavailable, "the call was abandoned"); };
  const http::Headers plain_headers = request.headers;
  if (request.sink) {
    request.sink = [&, sink = std::move(request.sink)](const http::Response& head, std::string_view piece) -> Result<> {
      if (!on_resolved(request.url)) return abandoned();
      return sink(head, piece);
    };
  }
  for (int redirects = 0;; ++redirects) {
    const std::string origin = origin_of(request.url);
    const bool is_own = origin == origin_;
    request.headers = plain_headers;
    if (is_own) request.headers.insert(request.headers.end(), credentials_.begin(), credentials_.end());
    if (!is_own && !on_resolved(request.url)) return abandoned();
    http::Response response = TRY(rate_limit_.send(*client(), request));
    if (response.ok() || (request.method == "HEAD" && !response.header("x-linked-size").empty())) return response;

    if (redirects < max_redirects && !response.redirect.empty()) {
      request.url = response.redirect;
    } else if (is_own) {
      return response;
    } else {
      return fail(code_for_status(response.status) == Code::unavailable ? Code::unavailable : Code::expired,
                  "the file server {} answered {}", origin, response.status);
    }
  }
}

std::shared_ptr<OriginClient::Link> OriginClient::link_of(const std::string& url) const {
  const std::scoped_lock lock(mutex_);
  if (links_.size() > max_idle_links) {
    std::erase_if(links_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  return links_.try_emplace(url, std::make_shared<Link>()).first->second;
}

std::shared_ptr<const http::Client> OriginClient::client() const {
  const std::scoped_lock lock(mutex_);
  return client_;
}

Code code_for_status(int status) {
  if (status == 401 || status == 403) return Code::denied;
  if (status == 404 || status == 410) return Code::not_found;
  return status >= 500 || status == 408 || status == 429 ? Code::unavailable : Code::invalid;
}

}  // namespace davit::weights
