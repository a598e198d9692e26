// What a gateway tells its peers of one key's use.
#pragma once

#include <cstdint>
#include <string>

namespace davit::gateway {

struct KeyReport {
  std::string id;
  // In that gateway, now.
  std::uint32_t in_flight = 0;
  // Charged there since its last report. An estimate that was too high is given back.
  std::int64_t requests = 0;
  std::int64_t tokens = 0;
  // How much of each minute's limit all gateways have spent, as far as it knows. Only a first report has these.
  std::uint64_t spent_requests = 0;
  std::uint64_t spent_tokens = 0;
};

}  // namespace davit::gateway
