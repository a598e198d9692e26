// What each engine calls the numbers that Davit needs.
#pragma once

#include <optional>
#include <string_view>

namespace davit::engines {

namespace vllm {
inline constexpr std::string_view running = "vllm:num_requests_running";
inline constexpr std::string_view waiting = "vllm:num_requests_waiting";
inline constexpr std::string_view cache_usage = "vllm:kv_cache_usage_perc";
inline constexpr std::string_view prompt_tokens = "vllm:prompt_tokens_total";
inline constexpr std::string_view generated_tokens = "vllm:generation_tokens_total";
inline constexpr std::string_view cache_queries = "vllm:prefix_cache_queries_total";
inline constexpr std::string_view cache_hits = "vllm:prefix_cache_hits_total";
inline constexpr std::string_view successes = "vllm:request_success_total";
inline constexpr std::string_view time_to_first_token = "vllm:time_to_first_token_seconds";
}  // namespace vllm

// A number that the engine does not publish is unknown, and never zero.
struct Reading {
  std::optional<double> running;
  // Counts something that rises with every step the engine takes. Some engines count tokens only when a request
  // ends, which would make a long answer look like a stall, so they have none.
  std::optional<double> progress;
};

// Reads a page in Prometheus's text format.
Reading read_metrics(std::string_view page);

}  // namespace davit::engines
