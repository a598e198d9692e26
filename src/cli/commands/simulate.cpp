#include "cli/commands/commands.hpp"
#include "cli/commands/simulate/split_trial.hpp"
#include "cli/support/engine_options.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

constexpr size_t max_replicas = 1000;

// "8", or "4x1.5,4x0.5" for groups at other speeds.
Result<std::vector<sim::Profile>> read_fleet(std::string_view text, const sim::Profile& engine) {
  std::vector<sim::Profile> fleet;
  for (const std::string_view group : split(text, ',')) {
    const auto [count_text, speed_text] = cut(trim(group), 'x');
    const size_t count = parse_number<size_t>(count_text).value_or(0);
    const double speed = group.contains('x') ? parse_number<double>(speed_text).value_or(0) : 1;
    const bool is_sound = count >= 1 && count <= max_replicas - fleet.size() && speed >= 0.01 && speed <= 100;
    if (!is_sound) {
      fleet.clear();
      break;
    }
    fleet.insert(fleet.end(), count, engine.faster(speed));
  }
  if (!fleet.empty()) return fleet;
  return fail(Code::misuse, "--replicas: \"{}\" is not a fleet of 1 to {}", shorten(text, 80), max_replicas)
      .next_step("write a count, or groups with speeds from 0.01 to 100, such as 4x1.5,4x0.5");
}

Json to_json(const sim::LatencySummary& summary) {
  return {{"mean", summary.mean}, {"p50", summary.p50}, {"p90", summary.p90}, {"p99", summary.p99}};
}

std::string to_table(const Json& report) {
  std::vector<Strings> rows{
      {"STRATEGY", "CACHE HITS", "FIRST TOKEN", "P50", "P90", "P99", "TOTAL", "P50", "P90", "P99"}};
  for (const Json& result : list_at(report, "strategies")) {
    Strings& row = rows.emplace_back(
        Strings{text_at(result, "strategy"), fmt::format("{:.1f}%", 100 * result["hit_ratio"].get<double>())});
    for (const char* measure : {"time_to_first_token_seconds", "total_seconds"}) {
      for (const char* figure : {"mean", "p50", "p90", "p99"}) {
        row.push_back(fmt::format("{:.2f}s", result[measure][figure].get<double>()));
      }
    }
  }
  return fmt::format("{} over {} on {}\n\n{}", counted(integer_at(report, "requests"), "request"),
                     format_duration(from_seconds(report["duration_seconds"].get<double>())),
                     counted(integer_at(report, "replicas"), "replica"), format_table(rows));
}

struct Simulate {
  std::string trace_file;
  double speed = 1;
  std::string replicas = "8";
  sim::Profile engine = sim::large_engine;
  Strings strategies;
  std::uint32_t gateways = 1;
  bool no_stream = false;
  ScalingTrial trial;
  SplitTrial split_trial;
  std::string format = "table";

  Result<> run() {
    const std::vector<sim::Profile> fleet = TRY(read_fleet(replicas, engine));
    sim::Trace trace = TRY(sim::read_trace(trace_file));
    trace.speed_up(speed);
    for (const std::string& problem : trace.problems) fmt::print(stderr, "{}\n", printable(problem));
    if (trace.skipped > 0) {
      fmt::print(stderr, "left out {} that could not be read\n", counted(static_cast<long long>(trace.skipped), "row"));
    }

    Json report{{"requests", trace.arrivals.size()},
                {"skipped_rows", trace.skipped},
                {"duration_seconds", to_seconds(trace.arrivals.back().at)},
                {"replicas", fleet.size()}};
    const routing::Strategy strategy =
        TRY(routing::parse_strategy(strategies.empty() ? "prefixaware" : strategies.front()));
    if (split_trial.prefill_replicas > 0) {
      report["fleets"] = TRY(split_trial.run(trace, fleet, {strategy, gateways, !no_stream}, trial));
      print(format == "json" ? format_object(report, format) : SplitTrial::to_table(report["fleets"]));
      return {};
    }
    if (split_trial.threshold >= 0) return fail(Code::misuse, "--routing-threshold needs --prefill-replicas");
    if (!trial.variants.empty()) {
      report.erase("replicas");
      report["fleets"] = TRY(trial.run(trace, engine, {strategy, gateways, !no_stream}));
      print(format == "json" ? format_object(report, format) : trial.to_table(report["fleets"]));
      return {};
    }
    if (strategies.empty()) {
      strategies = {"prefixaware", "kvaware", "session", "least_outstanding_requests", "roundrobin"};
    }
    for (const std::string& name : strategies) {
      sim::Gateways balancer({TRY(routing::parse_strategy(name)), gateways, !no_stream});
      const sim::ReplayResult outcome = sim::replay(trace, fleet, balancer);
      report["strategies"].push_back({{"strategy", name},
                                      {"hit_ratio", outcome.hit_ratio},
                                      {"time_to_first_token_seconds", to_json(outcome.first_token)},
                                      {"total_seconds", to_json(outcome.total)}});
    }
    print(format == "json" ? format_object(report, format) : to_table(report));
    return {};
  }
};

}  // namespace

void add_simulate(Command& davit) {
  Command command =
      davit.add("simulate", "Replay recorded traffic through the router and the scaler, on a fleet of modelled engines",
                "davit simulate --trace conversation.jsonl --replicas 8 --speed 2.5");
  auto& simulate = command.runs<Simulate>();
  command
      .option("--trace", simulate.trace_file, "A folder that dataCapture wrote, Mooncake's JSON Lines or Azure's CSV")
      .shown_as("PATH")
      .required();
  command.decimal("--speed", simulate.speed, 0.01, 10'000, "How many times faster than recorded the requests come");
  command.option("--strategy", simulate.strategies, "One to try; repeat it for more (default: all)")
      .one_of(routing::strategy_names());
  command.number("--gateways", simulate.gateways, 1, 16, "Gateways, among which requests fall at random");
  command.flag("--no-stream", simulate.no_stream, "Let the router see each answer only when it is complete");
  command.option("-o,--output", simulate.format, "The format").one_of({"table", "json"});
  command.heading("The fleet");
  command.option("--replicas", simulate.replicas, "A count, or groups with their speeds, such as 4x1.5,4x0.5")
      .shown_as("FLEET");
  add_engine_options(command, simulate.engine);
  simulate.trial.add_options(command);
  simulate.split_trial.add_options(command, simulate.engine);
}

}  // namespace davit::cli
