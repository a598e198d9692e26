// A prompt reduced to a chain of hashes, so that two prompts can be compared for a common beginning without being kept.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace davit::routing {

// The gateway does not tokenise. Four bytes a token is typical of English and code, and a block is then 64 tokens.
inline constexpr size_t bytes_per_token = 4;
inline constexpr size_t block_bytes = 256;
// About half a million tokens. The rest of a longer prompt counts as never cached.
inline constexpr size_t max_blocks = 8192;

class Fingerprint {
 public:
  // Mixes in something that the engine places before the prompt, or that separates caches: the model, tools, a salt.
  void add_context(std::string_view bytes);
  // Call once, after any context. A last partial block is left out, as engines leave it out of their caches.
  void set_prompt(std::string_view bytes);
  void clear();

  // Each hash covers its block and all before it.
  [[nodiscard]] const std::vector<std::uint64_t>& blocks() const { return blocks_; }
  [[nodiscard]] std::uint64_t tokens() const { return bytes_ / bytes_per_token; }

 private:
  std::uint64_t seed_ = 0;
  size_t bytes_ = 0;
  std::vector<std::uint64_t> blocks_;
};

std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace davit::routing
