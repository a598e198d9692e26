// bench_scalers TRACES first|second SEED: replays that half of each trace under Davit's scaler and under two others'
// rules, restated from their published descriptions, and prints a JSON line for each run. Every run is routed by Davit.
// With no argument, it prints Davit's sizes for a step and for steady traffic.
#include <cmath>
#include <random>

#include "base/json.hpp"
#include "scaling/trigger_rule.hpp"
#include "sim/scaling.hpp"

namespace davit::bench {
namespace {

using scaling::Counts;
using Variants = std::span<const scaling::Variant>;

constexpr Duration start_time = 60s;
constexpr int most_replicas = 64;

struct Workload {
  std::string name;
  sim::Trace trace;
  Duration target;
  int initial = 1;
};

// The HPA on requests in flight, with its default behaviour. It is given the mean of the last 15 seconds at once, where
// a real one waits for two scrapes.
sim::Autoscaler hpa(sim::Gateways& gateways, double target) {
  return [&gateways, target, rule = scaling::TriggerRule(), sum = 0.0, seconds = 0](Variants variants,
                                                                                    TimePoint now) mutable {
    const scaling::Demand demand = gateways.take_demand();
    sum += demand.running + demand.waiting;
    if (++seconds % 15 != 0) return Counts{variants[0].desired};
    const std::array readings{scaling::TriggerReading{.value = std::exchange(sum, 0) / 15, .target = target}};
    return Counts{
        rule.propose(readings, true, {variants[0].desired, variants[0].ready}, {.max_replicas = most_replicas}, now)
            .replicas};
  };
}

// llm-d's first analyser, on each replica's peaks of the last minute. Requests that wait in the gateway are counted as
// the engines' queues, where they would be without Davit.
sim::Autoscaler saturation(sim::Gateways& gateways) {
  using Peaks = std::pair<scaling::SlidingWindow, scaling::SlidingWindow>;
  return [&gateways, peaks = std::map<std::string, Peaks>(), seconds = 0](Variants variants, TimePoint now) mutable {
    const scaling::Variant& variant = variants[0];
    const double waiting = gateways.take_demand().waiting / variant.ready;
    double usage = 0;
    double queue = 0;
    double unsaturated = 0;
    for (size_t i = 0; i < variant.pods.size(); ++i) {
      auto& [usages, queues] = peaks[variant.pods[i]];
      usages.add(variant.engines[i].cache_usage, now, 1min);
      queues.add(variant.engines[i].waiting + waiting, now, 1min);
      if (usages.highest() >= 0.8 || queues.highest() >= 5) continue;
      usage += usages.highest();
      queue += queues.highest();
      ++unsaturated;
    }
    if (++seconds % 30 != 0 || variant.ready != variant.desired) return Counts{variant.desired};
    const auto has_spare = [&](double replicas) {
      return replicas > 0 && usage / replicas <= 0.7 && queue / replicas <= 2;
    };
    return Counts{std::min(variant.desired + (has_spare(unsaturated) ? 0 : 1) - (has_spare(unsaturated - 1) ? 1 : 0),
                           most_replicas)};
  };
}

sim::Autoscaler davit(sim::Gateways& gateways, Duration target) {
  return sim::make_autoscaler(gateways, {.first_token_target = target}, start_time);
}

sim::ReplayResult run(const Workload& workload, const std::function<sim::Autoscaler(sim::Gateways&)>& make) {
  sim::Gateways gateways({.first_token_target = workload.target});
  const sim::VariantSpec hardware{"gpu", sim::large_engine, 1, 1, most_replicas, workload.initial, start_time};
  return sim::replay(workload.trace, {hardware}, gateways, {make(gateways)});
}

void compare(const Workload& workload) {
  const auto print = [&](std::string_view rule, double setting, const sim::ReplayResult& outcome) {
    fmt::print("{}\n", to_text({{"workload", workload.name},
                                {"rule", rule},
                                {"setting", setting},
                                {"cost", outcome.cost},
                                {"attainment", outcome.share_within(workload.target)}}));
  };
  print("Davit", 0, run(workload, [&](auto& gateways) { return davit(gateways, workload.target); }));
  for (const double target : {2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128}) {
    print("HPA", target, run(workload, [&](auto& gateways) { return hpa(gateways, target); }));
  }
  print("saturation", 0, run(workload, saturation));
}

// Requests of 2,000 tokens with answers of 100, at a rate that is drawn anew each second within 5% of `rate`'s.
sim::Trace even_traffic(Duration length, const std::function<double(Duration)>& rate) {
  std::mt19937_64 random(1);
  std::normal_distribution<> noise(1, 0.05);
  sim::Trace trace;
  double factor = 1;
  for (Duration at{}, second{}; at < length; at += from_seconds(1 / (factor * rate(at)))) {
    if (at >= second) factor = noise(random);
    if (at >= second) second += 1s;
    trace.arrivals.push_back({at, 2000, 100});
  }
  return trace;
}

void print_sizes(std::string_view name, sim::Trace trace) {
  const sim::ReplayResult outcome =
      run({.trace = std::move(trace), .target = 2s, .initial = 2}, [](auto& gateways) { return davit(gateways, 2s); });
  fmt::print("{}\n", to_text({{"workload", name}, {"sizes", outcome.sizes}}));
}

void print_responses() {
  print_sizes("step", even_traffic(25min, [](Duration at) { return at < 10min ? 10 : 50; }));
  print_sizes("steady", even_traffic(70min, [](Duration /*at*/) { return 21; }));
}

// Cut by time. Either half begins with its first request.
sim::Trace half_of(sim::Trace trace, bool is_second) {
  const Duration middle = trace.arrivals.back().at / 2;
  std::erase_if(trace.arrivals, [&](const sim::Arrival& arrival) { return (arrival.at >= middle) != is_second; });
  const Duration begin = trace.arrivals.front().at;
  for (sim::Arrival& arrival : trace.arrivals) arrival.at -= begin;
  return trace;
}

// Each request comes `copies` times, about half a second apart. The seed draws those gaps, and where in the longest
// period of any rule the traffic begins.
sim::Trace multiplied(const sim::Trace& trace, int copies, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto draw = [&](double least, double most) {
    return from_seconds(std::uniform_real_distribution(least, most)(random));
  };
  sim::Trace all;
  Duration shift = draw(0, 30);
  for (int copy = 0; copy < copies; ++copy, shift += draw(0.25, 0.75)) {
    for (sim::Arrival arrival : trace.arrivals) {
      arrival.at += shift;
      if (copy > 0) arrival.blocks.clear();
      all.arrivals.push_back(std::move(arrival));
    }
  }
  std::ranges::stable_sort(all.arrivals, {}, &sim::Arrival::at);
  return all;
}

Result<> compare_all(const Strings& arguments) {
  const auto seed = arguments.size() == 3 ? parse_number<std::uint64_t>(arguments[2]) : std::nullopt;
  if (!seed || (arguments[1] != "first" && arguments[1] != "second")) {
    return fail(Code::invalid, "usage: bench_scalers [TRACES first|second SEED]");
  }
  // The Azure traces are too light for more than one such engine, so each request comes as several.
  for (const auto& [file, copies, target, initial] : {std::tuple{"azure_2023_conv.csv", 6, 2s, 4},
                                                      {"azure_2023_code.csv", 4, 2s, 4},
                                                      {"mooncake_conversation.jsonl", 1, 5s, 4}}) {
    const sim::Trace half = half_of(TRY(sim::read_trace(fs::path(arguments[0]) / file)), arguments[1] == "second");
    compare({fs::path(file).stem(), multiplied(half, copies, *seed), target, initial});
  }
  return {};
}

}  // namespace
}  // namespace davit::bench

int main(int argc, char** argv) {
  if (argc == 1) {
    davit::bench::print_responses();
    return 0;
  }
  const davit::Result<> outcome = davit::bench::compare_all({argv + 1, argv + argc});
  if (!outcome) fmt::print(stderr, "{}\n", outcome.error().text());
  return outcome ? 0 : 1;
}
