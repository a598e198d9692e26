#include "cli/commands/simulate/scaling_trial.hpp"

#include <cmath>
#include <numeric>

#include "cli/support/output.hpp"
#include "sim/scaling.hpp"

namespace davit::cli {
namespace {

constexpr double max_replicas = 1000;

// "NAME,price=2.5,speed=1.5,min=0,max=8"
Result<sim::VariantSpec> read_variant(std::string_view text, const sim::Profile& engine, Duration start_time) {
  std::map<std::string_view, double> values{{"price", 1}, {"speed", 1}, {"min", 1}, {"max", 16}};
  const auto [name, settings] = cut(text, ',');
  bool is_sound = !name.empty() && !name.contains('=');
  for (const std::string_view setting : split(settings, ',')) {
    const auto [key, value] = cut(trim(setting), '=');
    is_sound = is_sound && values.contains(key);
    values[key] = parse_number<double>(value).value_or(-1);
  }
  const auto is_within = [&](std::string_view key, double least, double most) {
    return values[key] >= least && values[key] <= most;
  };
  if (is_sound && is_within("price", 1e-6, 1e9) && is_within("speed", 0.01, 100) && is_within("max", 1, max_replicas) &&
      is_within("min", 0, values["max"])) {
    const auto least = static_cast<int>(values["min"]);
    return sim::VariantSpec{std::string(name),
                            engine.faster(values["speed"]),
                            values["price"],
                            least,
                            static_cast<int>(values["max"]),
                            least,
                            start_time};
  }
  return fail(Code::misuse, "--variant: cannot use \"{}\"", shorten(text, 80))
      .next_step("write NAME,price=2.5,speed=1.5,min=0,max=8, with a speed from 0.01 to 100 and at most {} replicas",
                 max_replicas);
}

}  // namespace

void ScalingTrial::add_options(Command& command) {
  command.heading("Autoscaling, in place of --replicas");
  command.option("--variant", variants, "One kind of replica, as NAME,price=1,speed=1,min=1,max=16; repeat it for more")
      .shown_as("SPEC");
  command.option("--start-time", start_time, "How long a replica takes to start");
  command.option("--ttft-target", policy.first_token_target, "How soon a first token should come");
  command.option("--scale-down-delay", policy.down_delay, "How long a need is remembered");
}

Result<> ScalingTrial::check() const {
  if (policy.first_token_target < 1ms || start_time > 24h) {
    return fail(Code::misuse, "--ttft-target must be at least 1ms, and --start-time at most 24h");
  }
  return {};
}

Result<Json> ScalingTrial::run(const sim::Trace& trace, const sim::Profile& engine,
                               sim::Gateways::Options options) const {
  TRY(check());
  std::vector<sim::VariantSpec> fleet;
  for (const std::string& variant : variants) {
    sim::VariantSpec hardware = TRY(read_variant(variant, engine, start_time));
    if (std::ranges::count(fleet, hardware.name, &sim::VariantSpec::name) > 0) {
      return fail(Code::misuse, "--variant: {} is given twice", hardware.name);
    }
    fleet.push_back(std::move(hardware));
  }
  options.first_token_target = policy.first_token_target;
  Json fleets;
  const auto add = [&](std::string_view name, const sim::ReplayResult& outcome) {
    const auto seconds = static_cast<double>(std::max<size_t>(outcome.sizes.size(), 1));
    fleets.push_back({{"fleet", name},
                      {"cost", outcome.cost},
                      {"mean_replicas", std::reduce(outcome.sizes.begin(), outcome.sizes.end(), 0.0) / seconds},
                      {"within_target", outcome.share_within(policy.first_token_target)},
                      {"p99_time_to_first_token_seconds", outcome.first_token.p99}});
  };

  sim::Gateways scaled(options);
  const sim::Autoscaler scaler = sim::make_autoscaler(scaled, policy, start_time);
  scaling::Counts peak(fleet.size());
  const auto noting_peak = [&](std::span<const scaling::Variant> state, TimePoint now) {
    scaling::Counts counts = scaler(state, now);
    if (std::reduce(counts.begin(), counts.end()) > std::reduce(peak.begin(), peak.end())) peak = counts;
    return counts;
  };
  add("autoscaled", sim::replay(trace, fleet, scaled, {noting_peak}));

  Strings parts;
  for (size_t i = 0; i < fleet.size(); ++i) {
    fleet[i].initial = peak[i];
    if (peak[i] > 0) parts.push_back(fmt::format("{} {}", peak[i], fleet[i].name));
  }
  // A trace may be over before the scaler has been asked once.
  if (parts.empty()) parts.push_back(fmt::format("{} {}", fleet.front().initial = 1, fleet.front().name));
  sim::Gateways fixed(options);
  add("fixed at its peak: " + join(parts, ", "), sim::replay(trace, fleet, fixed));
  return fleets;
}

std::string ScalingTrial::to_table(const Json& fleets) const {
  std::vector<Strings> rows{{"FLEET", "COST", "MEAN REPLICAS",
                             fmt::format("FIRST TOKEN IN {:g}s", to_seconds(policy.first_token_target)), "P99"}};
  for (const Json& fleet : fleets) {
    const auto number = [&](const char* name) { return fleet[name].get<double>(); };
    rows.push_back({text_at(fleet, "fleet"), fmt::format("{:.2f}", number("cost")),
                    fmt::format("{:.1f}", number("mean_replicas")),
                    fmt::format("{:.1f}%", 100 * number("within_target")),
                    fmt::format("{:.2f}s", number("p99_time_to_first_token_seconds"))});
  }
  return format_table(rows);
}

}  // namespace davit::cli
