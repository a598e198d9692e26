// bench_rules TRACES (tuning | held-out) SEED [RULE...]: replays each workload under each routing rule, or under those
// that are named, and prints a JSON line for each run.
#include <algorithm>

#include "base/json.hpp"
#include "peers.hpp"
#include "sim/gateways.hpp"
#include "workloads.hpp"

namespace davit::bench {
namespace {

using routing::Strategy;

void run(const Workload& workload, std::string_view rule, bool is_peer, sim::Balancer& balancer) {
  const sim::ReplayResult outcome = sim::replay(workload.trace, workload.fleet, balancer);
  fmt::print("{}\n", to_text({{"workload", workload.name},
                              {"rule", rule},
                              {"peer", is_peer},
                              {"first_token", outcome.first_token.mean},
                              {"first_token_p99", outcome.first_token.p99},
                              {"total", outcome.total.mean},
                              {"hit_ratio", outcome.hit_ratio}}));
}

Result<> run_all(const Strings& words) {
  const std::optional<std::uint64_t> seed = words.size() < 3 ? std::nullopt : parse_number<std::uint64_t>(words[2]);
  if (!seed) return fail(Code::misuse, "give TRACES (tuning | held-out) SEED [RULE...]");
  const std::span named = std::span(words).subspan(3);
  const auto is_wanted = [&](std::string_view rule) { return named.empty() || std::ranges::count(named, rule) > 0; };
  const std::vector<std::pair<std::string_view, sim::Gateways::Options>> own{
      {"one gateway", {}},
      {"two gateways", {.count = 2}},
      {"four gateways", {.count = 4}},
      {"two, cut off", {.count = 2, .hear_each_other = false}},
      {"two, not streamed", {.count = 2, .streamed = false}},
      {"two, kvaware", {.strategy = Strategy::kv_aware, .count = 2}}};
  const Half half = words[1] == "tuning" ? Half::tuning : Half::held_out;
  const std::vector<Workload> workloads = TRY(make_workloads(words[0], half, *seed));
  for (const Workload& workload : workloads) {
    for (const Peer& peer : peers()) {
      if (is_wanted(peer.name)) run(workload, peer.name, true, *peer.make(workload.fleet));
    }
    for (auto [name, options] : own) {
      options.seed = *seed;
      sim::Gateways gateways(options);
      if (is_wanted(name)) run(workload, name, false, gateways);
    }
  }
  return {};
}

}  // namespace
}  // namespace davit::bench

int main(int argc, char** argv) {
  const davit::Result<> outcome = davit::bench::run_all({argv + 1, argv + argc});
  if (!outcome) fmt::print(stderr, "{}\n", outcome.error().text());
  return outcome ? 0 : 1;
}
