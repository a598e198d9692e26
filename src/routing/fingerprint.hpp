// A prompt reduced to a chain of hashes, so that two prompts can be compared for a common beginning without being kept.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace davit::routing {

// The gateway does not tokenise. Four bytes a token is typical of English and code.
inline constexpr size_t bytes_per_token = 4;
// Blocks grow along a prompt from 64 tokens to 1,024, each at most a quarter of what came before it. A long prompt so
// costs few look-ups, and a match is still measured closely for its length.
inline constexpr size_t min_block_bytes = 256;
inline constexpr size_t max_block_bytes = 4096;
// About half a million tokens. The rest of a longer prompt counts as never cached.
inline constexpr size_t max_blocks = 512;

// The length of a prompt's first `blocks` blocks.
size_t bytes_in(size_t blocks);

class Fingerprint {
 public:
  Fingerprint() = default;
  // One that was taken elsewhere. The blocks must fit into `bytes`.
  Fingerprint(std::vector<std::uint64_t> blocks, size_t bytes) : bytes_(bytes), blocks_(std::move(blocks)) {}

  // Mixes in something that the engine places before the prompt, or that separates caches: the model, tools, a salt.
  void add_context(std::string_view bytes);
  // Call once, after any context. A last partial block is left out, as engines leave it out of their caches.
  void set_prompt(std::string_view bytes);
  void clear();

  // Each hash covers its block and all before it.
  [[nodiscard]] const std::vector<std::uint64_t>& blocks() const { return blocks_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  std::uint64_t seed_ = 0;
  size_t bytes_ = 0;
  std::vector<std::uint64_t> blocks_;
};

// A run of tokens cut as an engine cuts it. Each hash covers only its own block, so that the same hashes describe a
// prompt and an engine's report of what it has stored. The first also covers the salt.
struct TokenBlocks {
  TokenBlocks() = default;
  TokenBlocks(std::span<const std::uint32_t> tokens, std::uint32_t tokens_per_block, std::string_view salt = {});

  std::vector<std::uint64_t> hashes;
  std::uint32_t block_size = 0;
  // With those of a last partial block.
  size_t token_count = 0;
};

std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0);
std::uint64_t combine(std::uint64_t first, std::uint64_t second);

}  // namespace davit::routing
