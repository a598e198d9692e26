// What a gateway tells its peers of one account's use.
#pragma once

#include "gateway/auth/limits.hpp"

namespace davit::gateway {

// What one gateway's open requests hold.
struct Held {
  std::uint32_t in_flight = 0;
  Amount reserved;
};

struct AccountReport {
  std::string id;
  Held held;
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
