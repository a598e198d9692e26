// Calls to one web site that follow its redirects and wait out its rate limits. Its credentials go to it alone.
#pragma once

#include <map>
#include <mutex>

#include "http/client.hpp"

namespace davit::weights {

// Safe to share between threads.
class Site {
 public:
  Site(const std::string& url, http::Headers credentials);

  // The answer is a success, the site's own refusal, or a redirect that describes its target.
  [[nodiscard]] Result<http::Response> call(http::Request request) const;
  // Remembers where the URL leads, so that a file's many ranges cost one call against the site's quota.
  [[nodiscard]] Result<http::Response> fetch(http::Request request) const;

 private:
  struct Target {
    // Held by the call that is finding out.
    std::mutex mutex;
    std::string url;
  };

  // `on_arrival` is told the URL as soon as it is clear which one gives the content.
  Result<http::Response> follow(http::Request request, const std::function<void(const std::string&)>& on_arrival) const;
  [[nodiscard]] std::shared_ptr<Target> target_of(const std::string& url) const;

  std::string origin_;
  http::Headers credentials_;
  http::Client client_{{.is_for_files = true}};
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<Target>> targets_;
};

// For a status that no more specific explanation fits.
Code code_for_status(int status);

}  // namespace davit::weights
