#include "cli/commands/simulate/split_trial.hpp"

#include "cli/support/output.hpp"
#include "sim/scaling.hpp"

namespace davit::cli {

void SplitTrial::add_options(Command& command, sim::Profile& engine) {
  constexpr std::int64_t many = 1'000'000'000;
  command.heading("Splitting prefill from decoding, with --prefill-replicas");
  command.number("--prefill-replicas", prefill_replicas, 1, many, "How many of --replicas begin as prefill replicas");
  command.number("--routing-threshold", threshold, 0, many, "Split prompts of this many tokens (default: weigh each)");
  command.option("--token-gap-target", token_gap_target, "The longest mean time between an answer's tokens");
  command.number("--transfer-rate", engine.transfer_tokens_per_second, 1, many, "Tokens of KV cache a second");
  command.option("--lease", engine.lease, "How long a finished prefill is kept for a decoder");
}

Result<Json> SplitTrial::run(const sim::Trace& trace, std::span<const sim::Profile> fleet,
                             sim::Gateways::Options options, const ScalingTrial& scaling) const {
  const auto replicas = static_cast<int>(fleet.size());
  const sim::Profile& engine = fleet.front();
  if (!scaling.variants.empty() || std::ranges::count(fleet, engine.step_time, &sim::Profile::step_time) < replicas) {
    return fail(Code::misuse, "--prefill-replicas needs replicas of one speed, and no --variant");
  }
  if (prefill_replicas >= replicas) {
    return fail(Code::misuse, "--prefill-replicas {} leaves no decoder among {}", prefill_replicas,
                counted(replicas, "replica"));
  }
  if (token_gap_target < 1ms) return fail(Code::misuse, "--token-gap-target must be at least 1ms");
  TRY(scaling.check());
  options.first_token_target = scaling.policy.first_token_target;
  routing::SplitPolicy policy{.first_token_target = options.first_token_target, .token_gap_target = token_gap_target};
  if (threshold >= 0) policy.threshold = static_cast<double>(threshold);

  Json fleets;
  const auto add = [&](std::string_view name, const sim::ReplayResult& outcome, const Json& reasons) {
    fleets.push_back({{"fleet", name},
                      {"split_share", static_cast<double>(outcome.splits) / static_cast<double>(trace.arrivals.size())},
                      {"within_targets", outcome.share_within(policy.first_token_target, token_gap_target)},
                      {"p90_time_to_first_token_seconds", outcome.first_token.p90},
                      {"p90_token_gap_seconds", outcome.token_gap.p90},
                      {"lapsed_leases", outcome.lapsed_leases},
                      {"reasons", reasons}});
  };
  sim::Gateways whole(options);
  add("not split", sim::replay(trace, fleet, whole), Json::object());

  const auto roles = sim::roles_of(engine, prefill_replicas, replicas, scaling.start_time);
  sim::SplitGateways fixed(options, policy, engine.lease);
  const sim::ReplayResult as_given = sim::replay(trace, roles, fixed);
  add(fmt::format("{} prefill, {} decode", prefill_replicas, replicas - prefill_replicas), as_given, fixed.reasons());

  sim::SplitGateways scaled(options, policy, engine.lease);
  const sim::ReplayResult autoscaled =
      sim::replay(trace, roles, scaled, {sim::make_autoscaler(scaled, scaling.policy, scaling.start_time), replicas});
  add(fmt::format("autoscaled within {}", replicas), autoscaled, scaled.reasons());
  return fleets;
}

std::string SplitTrial::to_table(const Json& fleets) {
  std::vector<Strings> rows{{"FLEET", "SPLIT", "IN BOTH TARGETS", "FIRST TOKEN P90", "TOKEN GAP P90"}};
  for (const Json& fleet : fleets) {
    const auto number = [&](const char* name) { return fleet[name].get<double>(); };
    rows.push_back({text_at(fleet, "fleet"), fmt::format("{:.1f}%", 100 * number("split_share")),
                    fmt::format("{:.1f}%", 100 * number("within_targets")),
                    fmt::format("{:.2f}s", number("p90_time_to_first_token_seconds")),
                    fmt::format("{:.0f}ms", 1000 * number("p90_token_gap_seconds"))});
  }
  return format_table(rows);
}

}  // namespace davit::cli
