// Waits out a server's refusals to be called so often, and lets another thread tell the user about it.
#pragma once

#include <optional>

#include "base/clock.hpp"
#include "http/client.hpp"

namespace davit::weights {

// Safe to share between threads.
class RateLimit {
 public:
  struct Wait {
    std::string server;
    TimePoint until;

    [[nodiscard]] std::string text() const;
  };
  // Makes one call. If that was turned away for its rate, gives the wait that was asked for, or zero if none was.
  using Attempt = std::function<std::optional<Duration>()>;

  // Repeats `call` until it gets through, or has been turned away too often. While one caller waits for a server, no
  // other calls it. Fails only if it is stopped.
  Result<> run_within_limit(const std::string& server, const std::stop_token& stop, const Attempt& call) const;
  // The same, for a call whose answer tells.
  [[nodiscard]] Result<http::Response> send(const http::Client& client, const http::Request& request) const;
  // Empty unless a call is waiting.
  [[nodiscard]] std::optional<Wait> current() const;

 private:
  mutable std::mutex mutex_;
  mutable Wait wait_;
};

// "SCHEME://HOST:PORT", which holds none of the secrets that a URL may. Empty for what is no URL.
std::string origin_of(const std::string& url);

}  // namespace davit::weights
