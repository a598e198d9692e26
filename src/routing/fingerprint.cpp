#include "routing/fingerprint.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>

namespace davit::routing {

std::uint64_t hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void Fingerprint::add_context(std::string_view bytes) { seed_ = hash(bytes, seed_); }

void Fingerprint::set_prompt(std::string_view bytes) {
  bytes_ = bytes.size();
  blocks_.resize(std::min(bytes.size() / block_bytes, max_blocks));
  std::uint64_t chain = seed_;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    // A seed makes XXH3 derive a new secret for each long input. Hashing the block alone and then chaining is faster.
    const std::array pair{chain, XXH3_64bits(bytes.data() + i * block_bytes, block_bytes)};
    blocks_[i] = chain = XXH3_64bits(pair.data(), sizeof pair);
  }
}

void Fingerprint::clear() {
  seed_ = bytes_ = 0;
  blocks_.clear();
}

}  // namespace davit::routing
