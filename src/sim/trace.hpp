// A recording of traffic: when each request came, its lengths, and which requests began alike.
#pragma once

#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"

namespace davit::sim {

// As in Mooncake's traces.
inline constexpr std::uint64_t trace_block_tokens = 512;
inline constexpr std::uint64_t max_prompt_tokens = 10'000'000;
inline constexpr std::uint64_t max_output_tokens = 1'000'000;

struct Arrival {
  // Since the first request.
  Duration at{};
  std::uint64_t prompt_tokens = 1;
  std::uint64_t output_tokens = 1;
  // A name for each leading block of the prompt. The rest of it is like no other.
  std::vector<std::uint64_t> blocks;
};

struct Trace {
  // In order of time.
  std::vector<Arrival> arrivals;
  // How many rows could not be read, and what was wrong with the first few.
  size_t skipped = 0;
  Strings problems;

  // Makes the requests come `factor` times as fast.
  void speed_up(double factor);
};

// Mooncake's JSON Lines, Azure's CSV or captured records, told apart by content. It fails only if no row can be read.
Result<Trace> parse_trace(std::string_view text, std::string_view name);
// A folder stands for all the .jsonl files below it.
Result<Trace> read_trace(const fs::path& path);

}  // namespace davit::sim
