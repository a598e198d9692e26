// Calls to one web site that follow its redirects and wait out its rate limits. Its credentials go to it alone.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "weights/rate_limit.hpp"

namespace davit::weights {

// Safe to share between threads.
class OriginClient {
 public:
  OriginClient(const std::string& url, http::Headers credentials, const RateLimit& rate_limit);

  // The answer is a success, the site's own refusal, or a redirect that describes its target.
  [[nodiscard]] Result<http::Response> call(http::Request request) const;
  // Remembers where the URL leads, so that a file's many ranges cost one call against the site's quota. That call has
  // no Range, because the hub signs a link for the range that it was asked for, and only otherwise for all.
  [[nodiscard]] Result<http::Response> fetch(const http::Request& request) const;
  // Later calls get new connections and new links.
  void reconnect() const;

 private:
  struct Link {
    // Held by the call that is finding out.
    std::mutex mutex;
    // Empty until it is known.
    std::string url;
    // Counts the URLs that it has had, which may be equal.
    int version = 0;
    int failures_in_a_row = 0;
  };
  // Told where a request's content is, as soon as that is clear. False abandons the request.
  using OnResolved = std::function<bool(const std::string& url)>;

  // Expects `lock` to hold the link's mutex, and releases it once the link is known. Empty if the link is now known,
  // and the request is still to be made.
  std::optional<Result<http::Response>> resolve(http::Request request, Link& link,
                                                std::unique_lock<std::mutex>& lock) const;
  // A file server's refusal is Code::expired.
  Result<http::Response> follow(http::Request request, const OnResolved& on_resolved) const;
  [[nodiscard]] std::shared_ptr<Link> link_of(const std::string& url) const;
  [[nodiscard]] std::shared_ptr<const http::Client> client() const;

  std::string origin_;
  http::Headers credentials_;
  const RateLimit& rate_limit_;
  // Whether the last large file came from the site itself, as on a mirror, where leaving Range out wastes a connection.
  mutable std::atomic<bool> serves_files_ = false;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const http::Client> client_;
  mutable std::map<std::string, std::shared_ptr<Link>> links_;
};

// For a status that no more specific explanation fits.
Code code_for_status(int status);

}  // namespace davit::weights
