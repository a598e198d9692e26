// OpenAI's x-ratelimit headers, which tell of the tightest of a caller's limits on requests and on tokens.
#pragma once

#include <cmath>

#include "base/clock.hpp"
#include "http/message.hpp"

namespace davit::gateway {

struct RateLimitHeaders {
  struct Limit {
    double limit = 0;
    double remaining = INFINITY;
    // Until all of it is back; empty if it never will be.
    std::optional<Duration> reset;

    void tighten(const Limit& other) {
      if (other.remaining < remaining) *this = other;
    }
  };

  Limit requests;
  Limit tokens;

  void add_to(http::Headers& headers) const {
    add_to(headers, requests,
           {"x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"});
    add_to(headers, tokens, {"x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"});
  }

 private:
  static void add_to(http::Headers& headers, const Limit& limit, const std::array<std::string_view, 3>& names) {
    if (std::isinf(limit.remaining)) return;
    const auto whole = [](double amount) { return std::to_string(std::llround(std::clamp(amount, 0.0, 1e18))); };
    headers.reserve(headers.size() + names.size());
    headers.emplace_back(names[0], whole(limit.limit));
    headers.emplace_back(names[1], whole(std::floor(limit.remaining + 1e-6)));
    if (limit.reset) headers.emplace_back(names[2], whole(std::ceil(to_seconds(*limit.reset))) + 's');
  }
};

}  // namespace davit::gateway
