#include "routing/prefix_index.hpp"

#include <algorithm>
#include <bit>

#include "routing/fingerprint.hpp"

namespace davit::routing {
namespace {

// Never zero, which marks a free entry.
std::uint32_t tag_of(std::uint64_t block) { return static_cast<std::uint32_t>(block >> 32) | 1U; }

}  // namespace

size_t PrefixIndex::match(std::span<const std::uint64_t> blocks) const {
  if (buckets_.empty()) return 0;
  // Fetched together, the buckets cost one wait for memory, where each step of the search would cost another.
  for (const std::uint64_t block : blocks) __builtin_prefetch(&buckets_[bucket_of(block)]);
  // A block is used whenever a later one is, so those held are a prefix, and bisection finds its end.
  return std::ranges::partition_point(blocks, [this](std::uint64_t block) { return holds(block); }) - blocks.begin();
}

void PrefixIndex::insert(std::span<const std::uint64_t> blocks) {
  // Four times the room needed makes it rare for a full bucket to push out a live entry.
  if (buckets_.empty() && !blocks.empty()) buckets_.resize(std::bit_ceil(4 * capacity_ / Bucket().size()));
  added_ += (bytes_in(blocks.size()) - bytes_in(match(blocks))) / min_block_bytes;
  for (const std::uint64_t block : blocks) {
    // The block's own entry, or else the oldest. Which that is cannot be predicted, so it is found without a branch.
    Bucket& bucket = buckets_[bucket_of(block)];
    std::uint64_t best = 0;
    for (size_t i = 0; i < bucket.size(); ++i) {
      const std::uint64_t is_own = bucket[i].tag == tag_of(block) ? 1 : 0;
      best = std::max(best, (is_own << 40) | (std::uint64_t{age(bucket[i])} << 8) | i);
    }
    bucket[best & 0xFF] = {tag_of(block), added_};
  }
}

bool PrefixIndex::holds(std::uint64_t block) const {
  const Bucket& bucket = buckets_[bucket_of(block)];
  const auto* entry = std::ranges::find(bucket, tag_of(block), &Entry::tag);
  return entry != bucket.end() && age(*entry) < capacity_;
}

}  // namespace davit::routing
