// bench_goodput TRACES (tuning | held-out) SEED TRAFFIC CONTENDER...: finds the goodput of each contender on the same
// GPUs, and prints a JSON line for it. The traffic is as for Traffic::read, or "short-loose" for short prompts with a
// token-gap target that is always met. Contenders are "whole", "davit", "fixed" for the best threshold and ratio, and
// "ratio" for the best ratio with each request weighed. Each may have a transfer rate, as in "davit=20000".
#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "sim/scaling.hpp"
#include "traffic.hpp"

namespace davit::bench {
namespace {

constexpr int replicas = 8;
constexpr Duration start_time = 60s;
constexpr double aim = 0.95;
// The search for a load ends when it is known this closely.
constexpr double precision = 1.01;
using Thresholds = std::vector<std::optional<double>>;

struct Contender {
  // Zero for a fleet that does not split.
  int prefill_replicas = 0;
  std::optional<double> threshold;
  sim::Profile engine = sim::large_engine;
  bool is_autoscaled = false;
};

struct Goodput {
  double load = 0;
  double requests_per_second = 0;
  double split_share = 0;
};

struct Trial {
  const Traffic& traffic;
  Duration first_token_target;
  Duration token_gap_target;
  std::uint64_t seed = 0;

  [[nodiscard]] sim::ReplayResult replay(const Contender& contender, const sim::Trace& trace) const {
    const sim::Gateways::Options options{.count = 2, .first_token_target = first_token_target, .seed = seed};
    // A fleet that has fallen a minute behind will not catch up, and is slow to replay.
    const size_t most_waiting = trace.arrivals.size() * 1min / trace.arrivals.back().at;
    if (contender.prefill_replicas == 0) {
      sim::Gateways gateways(options);
      return sim::replay(trace, {{.profile = contender.engine, .initial = replicas}}, gateways,
                         {.most_waiting = most_waiting});
    }
    sim::SplitGateways gateways(options,
                                {.threshold = contender.threshold,
                                 .first_token_target = first_token_target,
                                 .token_gap_target = token_gap_target},
                                contender.engine.lease);
    const sim::Autoscaler autoscaler =
        contender.is_autoscaled ? sim::make_autoscaler(gateways, {first_token_target}, start_time) : sim::Autoscaler();
    return sim::replay(trace, sim::roles_of(contender.engine, contender.prefill_replicas, replicas, start_time),
                       gateways, {autoscaler, replicas, most_waiting});
  }

  // Empty if too few requests meet the targets at this load.
  [[nodiscard]] std::optional<Goodput> attempt(const Contender& contender, double load) const {
    const sim::Trace trace = traffic.at(load);
    const auto counted = std::ranges::lower_bound(trace.arrivals, Traffic::warm_up, {}, &sim::Arrival::at);
    const sim::ReplayResult outcome = replay(contender, trace);
    if (outcome.share_within(first_token_target, token_gap_target, counted - trace.arrivals.begin()) < aim) {
      return std::nullopt;
    }
    return Goodput{
        load, static_cast<double>(trace.arrivals.end() - counted) / to_seconds(trace.arrivals.back().at - counted->at),
        static_cast<double>(outcome.splits) / static_cast<double>(trace.arrivals.size())};
  }

  // `reached` is a goodput that it is known to reach.
  [[nodiscard]] Goodput search(const Contender& contender, Goodput reached = {.load = replicas / 8.0}) const {
    for (double missed = 1.25 * replicas; missed > reached.load * precision;) {
      const double load = std::sqrt(reached.load * missed);
      const std::optional<Goodput> goodput = attempt(contender, load);
      reached = goodput.value_or(reached);
      if (!goodput) missed = load;
    }
    return reached;
  }

  // Each pair is first tried just above the best so far.
  [[nodiscard]] std::pair<Contender, Goodput> best_fixed(const sim::Profile& engine,
                                                         const Thresholds& thresholds) const {
    std::pair<Contender, Goodput> best{{}, {.load = replicas / 8.0}};
    for (const int prefill_replicas : {3, 4, 2, 5, 6, 1, 7}) {
      for (const std::optional<double> threshold : thresholds) {
        const Contender contender{prefill_replicas, threshold, engine};
        if (const auto better = attempt(contender, best.second.load * precision)) {
          best = {contender, search(contender, *better)};
        }
      }
    }
    return best;
  }
};

Result<> run_all(const Strings& words) {
  const std::optional<std::uint64_t> seed = words.size() < 5 ? std::nullopt : parse_number<std::uint64_t>(words[2]);
  if (!seed) return fail(Code::misuse, "give TRACES (tuning | held-out) SEED TRAFFIC CONTENDER...");
  const Traffic traffic =
      TRY(Traffic::read(words[0], words[3], words[1] == "tuning" ? Half::tuning : Half::held_out, *seed));
  // The longest of the long prompts take eight seconds on an idle replica.
  const Trial trial{traffic, words[3].starts_with("short") ? 2s : 10s, words[3] == "short-loose" ? 500ms : 50ms, *seed};
  for (const std::string& word : std::span(words).subspan(4)) {
    const auto [name, rate] = cut(word, '=');
    Contender contender{.prefill_replicas = name == "davit" ? replicas / 2 : 0, .is_autoscaled = name == "davit"};
    double& transfer_rate = contender.engine.transfer_tokens_per_second;
    transfer_rate = parse_number<double>(rate).value_or(transfer_rate);
    const Thresholds thresholds =
        name == "fixed" ? Thresholds{0, 1024, 2048, 4096, 8192, 16384, 32768} : Thresholds{std::nullopt};
    const auto [best, goodput] = name == "fixed" || name == "ratio" ? trial.best_fixed(contender.engine, thresholds)
                                                                    : std::pair(contender, trial.search(contender));
    fmt::print("{}\n", to_text({{"contender", word},
                                {"goodput", goodput.requests_per_second},
                                {"split_share", goodput.split_share},
                                {"prefill_replicas", best.prefill_replicas},
                                {"threshold", best.threshold.value_or(0)}}));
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
