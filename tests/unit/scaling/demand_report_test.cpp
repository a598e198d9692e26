#include "scaling/demand_report.hpp"

#include <gtest/gtest.h>

#include "base/json.hpp"

namespace davit::scaling {
namespace {

TEST(DemandReport, KeepsTheKeysThatEarlierGatewaysAndOperatorsUse) {
  constexpr std::string_view line = R"({"pools": [{
    "space": "team", "models": ["chat"], "requests": 1, "prompt_tokens": 2, "started": 3, "late": 4, "running": 5,
    "waiting": 6, "typical": {"prompt": 7, "uncached": 8, "output": 9, "token_gap": 24, "transfer": 25},
    "is_prefill": true, "has_threshold": true, "transfer_if_split": 26,
    "replicas": [{"name": "chat-a", "per_prefill_token": 10, "per_step": 11, "per_context_token": 12, "seats": 13,
                  "cache_tokens": 14, "in_flight": 15, "reuse_share": 0.5, "stalled_seconds": 16, "has_answered": true,
                  "first_answer_seconds": 23}],
    "endpoints": [{"name": "chat", "held": 17, "in_flight": 18,
                   "invocations": {"count": 19, "client_errors": 20, "server_errors": 21, "seconds": 22}}]}]})";
  const std::vector<Demand> pools = read_report(line).value();
  EXPECT_EQ(pools.at(0).ns, "team");
  EXPECT_EQ(pools.at(0).replicas.at(0).max_running, 13);
  EXPECT_EQ(parse_json(write_report(pools)).value(), parse_json(line).value());
}

TEST(DemandReport, ReadsAMissingKeyAsZeroAndRefusesAWrongType) {
  EXPECT_EQ(read_report(R"({"pools": [{"new": 1}]})").value().at(0).requests, 0);
  EXPECT_FALSE(read_report(R"({"pools": [{"requests": "many"}]})"));
}

}  // namespace
}  // namespace davit::scaling
