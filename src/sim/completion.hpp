// What a request asks of the simulated engine. It is refused where vLLM would refuse it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "sim/engine.hpp"

namespace davit::sim {

enum class Api : std::uint8_t { chat, completions, responses };

struct Lengths {
  // Of an answer whose request sets no limit.
  std::uint64_t output_tokens = 16;
  // Of a prompt and its answer together.
  std::uint64_t context_tokens = 2'000'000;
};

struct Completion {
  Api api = Api::chat;
  Job job;
  // Whether the answer ends at its limit, and not by itself or at a stop string.
  bool reaches_limit = false;
  // How much of the text comes before a stop string.
  size_t text_bytes = std::string::npos;
  bool streamed = false;
  bool wants_usage = false;
  // In every chunk.
  bool wants_running_usage = false;
  // A decoder's usage has what the prefill engine found in its cache.
  std::optional<std::uint64_t> reported_cached_tokens;

  [[nodiscard]] std::string_view finish_reason() const { return reaches_limit ? "length" : "stop"; }
};

Result<Completion> read_completion(Api api, const Json& body, const Lengths& lengths);
// A token is four bytes of text, unless the prompt is a list of token ids already.
Result<std::vector<std::uint32_t>> tokenize(Api api, const Json& body);

// Every answer counts upwards, "1 2 3", so a test can tell that one is whole. The first token's number is 1.
std::string token_text(std::uint64_t number);

}  // namespace davit::sim
