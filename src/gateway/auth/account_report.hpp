// What a gateway tells its peers of one account's use.
#pragma once

#include "gateway/auth/limits.hpp"

namespace davit::gateway {

// What one gateway's open requests hold.
struct Held {
  std::uint32_t in_flight = 0;
  Amount reserved;
};

// For a minute; zero is no limit.
struct Rates {
  std::uint32_t requests = 0;
  std::uint32_t tokens = 0;

  void default_to(const Rates& other) {
    *this = {requests > 0 ? requests : other.requests, tokens > 0 ? tokens : other.tokens};
  }
};

struct AccountReport {
  std::string id;
  Held held;
  // A gateway knows a signed-in caller's limits only once it has seen their token.
  Rates rates;
  // Charged there since its last report, to the limits of a minute and to budgets. An estimate that was too high is
  // given back.
  std::int64_t requests = 0;
  std::int64_t tokens = 0;
  usage::Counts used;
  // What all gateways have spent of each minute's limit and of budgets, as far as it knows. Only a first report has
  // these.
  std::uint64_t spent_requests = 0;
  std::uint64_t spent_tokens = 0;
  usage::Spending spending;
};

}  // namespace davit::gateway
