#include "workloads.hpp"

#include <algorithm>
#include <random>

namespace davit::bench {
namespace {

using Random = std::mt19937_64;

std::vector<sim::Profile> fleet_of(std::uint64_t cache_tokens, double fast = 1, double slow = 1) {
  sim::Profile engine = sim::large_engine;
  engine.cache_tokens = cache_tokens;
  std::vector fleet(4, engine.faster(fast));
  fleet.insert(fleet.end(), 4, engine.faster(slow));
  return fleet;
}

Duration gap_around(Duration mean, Random& random) {
  return from_seconds(std::exponential_distribution<>(1 / to_seconds(mean))(random));
}

// 200 seconds of questions of 1,024 tokens, each after one of 150 prefixes of 6,144.
sim::Trace shared_prefixes(Random& random) {
  sim::Trace trace;
  for (Duration at{}; at < 200s; at += gap_around(Duration(1s) / 30, random)) {
    const std::uint64_t prefix = 1'000'000 + random() % 150;
    trace.arrivals.push_back({at, 6144 + 1024, 200, std::vector(6144 / sim::trace_block_tokens, prefix)});
  }
  return trace;
}

// One agent's work on one task, from one of four system prompts until its context is full. A turn adds a tool's result,
// and one turn in five makes up to five calls at once, of which the last is carried on. Returns when it ends.
Duration add_agent_session(Duration at, Duration end, Random& random, sim::Trace& trace) {
  constexpr std::uint64_t block = sim::trace_block_tokens;
  std::vector<std::uint64_t> context(12'288 / block, random() % 4);
  const std::uint64_t full = 100'000 + random() % 50'000;
  for (; at < end && context.size() * block < full; at += 3s + gap_around(5s, random)) {
    const size_t common = context.size();
    for (std::uint64_t calls = random() % 5 == 0 ? 2 + random() % 4 : 1; calls > 0; --calls) {
      context.resize(common);
      context.insert(context.end(), 1 + random() % 8, random());
      trace.arrivals.push_back({at, context.size() * block + random() % block, 20 + random() % 200, context});
    }
  }
  return at;
}

// 15 minutes of 64 agents, which begin within the first five and take one task after another.
sim::Trace agents(Random& random) {
  sim::Trace trace;
  for (int agent = 0; agent < 64; ++agent) {
    for (Duration at = 1ms * (random() % 300'000); at < 15min;) at = add_agent_session(at, 15min, random, trace);
  }
  std::ranges::stable_sort(trace.arrivals, {}, &sim::Arrival::at);
  return trace;
}

}  // namespace

Result<sim::Trace> read_half(const fs::path& path, Half half, double speed) {
  sim::Trace trace = TRY(sim::read_trace(path));
  const Duration middle = trace.arrivals.back().at / 2;
  std::erase_if(trace.arrivals, [&](const sim::Arrival& each) { return (each.at < middle) != (half == Half::tuning); });
  for (const Duration first = trace.arrivals.front().at; sim::Arrival & each : trace.arrivals) each.at -= first;
  trace.speed_up(speed);
  return trace;
}

Result<std::vector<Workload>> make_workloads(const fs::path& traces, Half half, std::uint64_t seed) {
  Random random((2 * seed) + (half == Half::tuning ? 0 : 1));
  const auto read = [&](std::string_view file, double speed) {
    return read_half(traces / file, half, speed * std::uniform_real_distribution<>(0.95, 1.05)(random));
  };
  const sim::Trace conversation = TRY(read("mooncake_conversation.jsonl", 2.5));
  const sim::Trace synthetic = TRY(read("mooncake_synthetic.jsonl", 2));
  const sim::Trace short_prompts = TRY(read("azure_2023_conv.csv", 10));
  const sim::Trace code = TRY(read("azure_2023_code.csv", 10));
  std::vector<Workload> all{{"A", conversation, fleet_of(1'000'000)},
                            {"B", synthetic, fleet_of(1'000'000)},
                            {"C", shared_prefixes(random), fleet_of(307'000)},
                            {"D", conversation, fleet_of(1'000'000, 1.5, 0.5)}};
  for (Workload heavier : std::vector(all)) {
    heavier.name += "+";
    heavier.trace.speed_up(1.5);
    all.push_back(std::move(heavier));
  }
  all.push_back({"chat", short_prompts, fleet_of(1'000'000)});
  all.push_back({"code", code, fleet_of(1'000'000)});
  if (half == Half::held_out) all.push_back({"agents", agents(random), fleet_of(1'000'000)});
  return all;
}

}  // namespace davit::bench
