// What each engine calls the numbers that Davit needs.
#pragma once

#include <optional>
#include <string_view>

#include "base/result.hpp"
#include "base/text.hpp"

namespace davit::engines {

namespace vllm {
inline constexpr std::string_view running = "vllm:num_requests_running";
inline constexpr std::string_view waiting = "vllm:num_requests_waiting";
inline constexpr std::string_view cache_usage = "vllm:kv_cache_usage_perc";
inline constexpr std::string_view cache_config = "vllm:cache_config_info";
inline constexpr std::string_view adapters = "vllm:lora_requests_info";
inline constexpr std::string_view prompt_tokens = "vllm:prompt_tokens_total";
inline constexpr std::string_view generated_tokens = "vllm:generation_tokens_total";
inline constexpr std::string_view cache_queries = "vllm:prefix_cache_queries_total";
inline constexpr std::string_view cache_hits = "vllm:prefix_cache_hits_total";
inline constexpr std::string_view external_cache_hits = "vllm:external_prefix_cache_hits_total";
inline constexpr std::string_view successes = "vllm:request_success_total";
inline constexpr std::string_view time_to_first_token = "vllm:time_to_first_token_seconds";
}  // namespace vllm

// A number that the engine does not publish is unknown, and never zero.
struct EngineMetrics {
  std::optional<double> running;
  std::optional<double> waiting;
  // The share of the cache that running requests hold, and its size.
  std::optional<double> cache_usage;
  std::optional<double> cache_tokens;
  // Prompt tokens that missed the cache and were not fetched from elsewhere, counted as the engine turns to them.
  std::optional<double> computed_tokens;
  // Counts something that rises with every step the engine takes. Some engines count tokens only when a request
  // ends, which would make a long answer look like a stall, so they have none.
  std::optional<double> progress;
  // How many data-parallel engines share the page. The numbers above are for all of them.
  size_t ranks = 1;
  // LoRA adapters that are running or waiting, and how many fit at once.
  Strings active_adapters;
  size_t max_adapters = 0;
};

// Reads the page of vLLM, SGLang, TensorRT-LLM or llama.cpp. It fails if one of these numbers is malformed.
Result<EngineMetrics> read_metrics(std::string_view page);

}  // namespace davit::engines
