#include "routing/fingerprint.hpp"

#include <xxhash.h>
// Where the library has it, this makes the same calls use the widest vectors that the processor has.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>
#include <array>
#include <bit>

namespace davit::routing {
namespace {

constexpr auto block_ends = [] {
  std::array<size_t, max_blocks + 1> ends{};
  for (size_t i = 0; i < max_blocks; ++i) {
    ends[i + 1] = ends[i] + std::clamp(std::bit_floor(ends[i]) / 4, min_block_bytes, max_block_bytes);
  }
  return ends;
}();

}  // namespace

size_t bytes_in(size_t blocks) { return block_ends[blocks]; }

std::uint64_t hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t combine(std::uint64_t first, std::uint64_t second) {
  const std::array pair{first, second};
  return XXH3_64bits(pair.data(), sizeof pair);
}

TokenBlocks::TokenBlocks(std::span<const std::uint32_t> tokens, std::uint32_t tokens_per_block, std::string_view salt)
    : block_size(tokens_per_block), token_count(tokens.size()) {
  for (; tokens.size() >= block_size; tokens = tokens.subspan(block_size)) {
    hashes.push_back(XXH3_64bits(tokens.data(), tokens.first(block_size).size_bytes()));
  }
  if (!salt.empty() && !hashes.empty()) hashes.front() = hash(salt, hashes.front());
}

void Fingerprint::add_context(std::string_view bytes) { seed_ = hash(bytes, seed_); }

void Fingerprint::set_prompt(std::string_view bytes) {
  bytes_ = bytes.size();
  blocks_.resize(std::ranges::upper_bound(block_ends, bytes.size()) - block_ends.begin() - 1);
  std::uint64_t chain = seed_;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    // A seed makes XXH3 derive a new secret for each long input. Hashing the block alone and then chaining is faster.
    blocks_[i] = chain = combine(chain, XXH3_64bits(bytes.data() + block_ends[i], block_ends[i + 1] - block_ends[i]));
  }
}

void Fingerprint::clear() {
  seed_ = bytes_ = 0;
  blocks_.clear();
}

}  // namespace davit::routing
