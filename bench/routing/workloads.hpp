// The traffic and the fleets on which routing rules are compared.
#pragma once

#include "sim/replay.hpp"

namespace davit::bench {

struct Workload {
  std::string name;
  sim::Trace trace;
  std::vector<sim::Profile> fleet;
};

// Constants are chosen on the first half of each trace, and figures are published for the second.
enum class Half : std::uint8_t { tuning, held_out };

Result<sim::Trace> read_half(const fs::path& path, Half half, double speed = 1);

// The seed draws the generated workloads, and moves each trace's speed by up to a twentieth.
Result<std::vector<Workload>> make_workloads(const fs::path& traces, Half half, std::uint64_t seed);

}  // namespace davit::bench
