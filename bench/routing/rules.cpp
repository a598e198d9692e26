// bench_rules TRACES: replays each workload under each routing rule, and prints a JSON line for each run.
#include <random>

#include "base/json.hpp"
#include "peers.hpp"
#include "sim/gateways.hpp"

namespace davit::bench {
namespace {

using routing::Strategy;

struct Workload {
  std::string name;
  sim::Trace trace;
  std::vector<sim::Profile> fleet;
};

std::vector<sim::Profile> fleet_of(std::uint64_t cache_tokens, double fast = 1, double slow = 1) {
  sim::Profile engine = sim::large_engine;
  engine.cache_tokens = cache_tokens;
  std::vector fleet(4, engine.faster(fast));
  fleet.insert(fleet.end(), 4, engine.faster(slow));
  return fleet;
}

// 200 seconds of questions of 1,024 tokens, each after one of 150 prefixes of 6,144.
sim::Trace shared_prefixes() {
  std::mt19937_64 random(1);
  std::exponential_distribution<> gap(30);
  sim::Trace trace;
  for (Duration at{}; at < 200s; at += from_seconds(gap(random))) {
    const std::uint64_t prefix = 1'000'000 + random() % 150;
    trace.arrivals.push_back({at, 6144 + 1024, 200, std::vector(6144 / sim::trace_block_tokens, prefix)});
  }
  return trace;
}

Result<sim::Trace> read_at(const fs::path& path, double speed) {
  sim::Trace trace = TRY(sim::read_trace(path));
  trace.speed_up(speed);
  return trace;
}

Result<std::vector<Workload>> workloads(const fs::path& traces) {
  const sim::Trace conversation = TRY(read_at(traces / "mooncake_conversation.jsonl", 2.5));
  const sim::Trace synthetic = TRY(read_at(traces / "mooncake_synthetic.jsonl", 2));
  const sim::Trace short_prompts = TRY(read_at(traces / "azure_2023_conv.csv", 10));
  const sim::Trace code = TRY(read_at(traces / "azure_2023_code.csv", 10));
  std::vector<Workload> all{{"A", conversation, fleet_of(1'000'000)},
                            {"B", synthetic, fleet_of(1'000'000)},
                            {"C", shared_prefixes(), fleet_of(307'000)},
                            {"D", conversation, fleet_of(1'000'000, 1.5, 0.5)}};
  for (Workload heavier : std::vector(all)) {
    heavier.name += " x 1.5";
    heavier.trace.speed_up(1.5);
    all.push_back(std::move(heavier));
  }
  all.push_back({"short", short_prompts, fleet_of(1'000'000)});
  all.push_back({"bursts", code, fleet_of(1'000'000)});
  return all;
}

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

Result<> run_all(const fs::path& traces) {
  const std::vector<std::pair<std::string_view, sim::Gateways::Options>> own{
      {"prefixaware", {}},
      {"kvaware", {.strategy = Strategy::kv_aware}},
      {"prefixaware, two gateways", {.count = 2}},
      {"kvaware, two gateways", {.strategy = Strategy::kv_aware, .count = 2}},
      {"prefixaware, not streamed", {.streamed = false}}};
  const std::vector<Workload> all = TRY(workloads(traces));
  for (const Workload& workload : all) {
    for (const Peer& peer : peers()) run(workload, peer.name, true, *peer.make(workload.fleet));
    for (const auto& [name, options] : own) {
      sim::Gateways gateways(options);
      run(workload, name, false, gateways);
    }
  }
  return {};
}

}  // namespace
}  // namespace davit::bench

int main(int argc, char** argv) {
  const davit::Result<> outcome = davit::bench::run_all(argc > 1 ? argv[1] : ".");
  if (!outcome) fmt::print(stderr, "{}\n", outcome.error().text());
  return outcome ? 0 : 1;
}
