#include "traffic.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "routing/fingerprint.hpp"

namespace davit::bench {
namespace {

constexpr Duration swing_period = 1h;
// No public trace has the answers of a reasoning model, so those of a chat are made this many times as long.
constexpr std::uint64_t reasoning_factor = 10;

// How many replicas the trace keeps busy as recorded. A step's fixed time is shared by a full batch.
double load_of(const sim::Trace& trace) {
  const sim::Profile& engine = sim::large_engine;
  double seconds = 0;
  for (const sim::Arrival& arrival : trace.arrivals) {
    const auto prompt = static_cast<double>(arrival.prompt_tokens);
    const auto output = static_cast<double>(arrival.output_tokens);
    seconds += prompt / engine.prefill_tokens_per_second +
               output * ((prompt + output / 2) * to_seconds(engine.time_per_context_token) +
                         to_seconds(engine.step_time) / static_cast<double>(engine.max_batch));
  }
  return seconds / to_seconds(trace.arrivals.back().at);
}

}  // namespace

Result<Traffic> Traffic::read(const fs::path& traces, std::string_view name, Half half, std::uint64_t seed) {
  Traffic traffic;
  traffic.seed_ = seed;
  traffic.length_ = warm_up + (name == "changing" ? swing_period : 10min);
  if (!name.starts_with("short")) {
    traffic.sources_.push_back(TRY(read_half(traces / "mooncake_conversation.jsonl", half)));
  }
  if (name != "long") traffic.sources_.push_back(TRY(read_half(traces / "azure_2023_conv.csv", half)));
  if (name != "changing") return traffic;
  for (sim::Arrival& arrival : traffic.sources_.back().arrivals) arrival.output_tokens *= reasoning_factor;
  return traffic;
}

sim::Trace Traffic::at(double load) const {
  sim::Trace trace;
  for (const sim::Trace& source : sources_) {
    const double swing = sources_.size() == 1 ? 0 : &source == &sources_.front() ? 0.4 : -0.4;
    const double speed = load / load_of(source);
    const size_t count = source.arrivals.size();
    Duration at{};
    for (size_t i = routing::combine(seed_, count) % count; at < length_; ++i) {
      sim::Arrival& arrival = trace.arrivals.emplace_back(source.arrivals[i % count]);
      const Duration gap = source.arrivals[std::min(i % count + 1, count - 1)].at - arrival.at;
      arrival.at = at;
      // A trace that begins again repeats no prompt.
      for (std::uint64_t& block : arrival.blocks) block = routing::combine(block, i / count);
      const double phase = 2 * std::numbers::pi * to_seconds(at) / to_seconds(swing_period);
      const double share = 1 / static_cast<double>(sources_.size()) + swing * std::sin(phase);
      at += from_seconds(to_seconds(gap) / speed / share);
    }
  }
  std::ranges::stable_sort(trace.arrivals, {}, &sim::Arrival::at);
  return trace;
}

}  // namespace davit::bench
