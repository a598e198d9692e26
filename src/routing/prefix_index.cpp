#include "routing/prefix_index.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "routing/fingerprint.hpp"

namespace davit::routing {
namespace {

constexpr double tokens_per_tick = double{min_block_bytes} / bytes_per_token;

// Never zero, which marks a free entry.
std::uint32_t tag_of(std::uint64_t block) { return static_cast<std::uint32_t>(block >> 32) | 1U; }

}  // namespace

size_t Bisection::next() const {
  for (const size_t likely : {guess_, guess_ - 1, size_t{0}}) {
    if (likely >= low_ && likely < high_) return likely;
  }
  return std::midpoint(low_, high_);
}

size_t PrefixIndex::match_within(std::span<const std::uint64_t> blocks, double tokens, size_t guess) const {
  Bisection search(blocks.size(), guess);
  while (!search.is_done()) search.narrow(age_of(blocks[search.next()]) < tokens);
  return search.result();
}

double PrefixIndex::age_of(std::uint64_t block) const {
  if (buckets_.empty()) return INFINITY;
  const auto& entries = buckets_[block % bucket_count].entries;
  const auto* entry = std::ranges::find(entries, tag_of(block), &Entry::tag);
  return entry == entries.end() ? INFINITY : age(*entry) * tokens_per_tick;
}

void PrefixIndex::prefetch(std::uint64_t block) const {
  if (!buckets_.empty()) __builtin_prefetch(&buckets_[block % bucket_count]);
}

void PrefixIndex::prefetch(std::span<const std::uint64_t> blocks) const {
  for (const std::uint64_t block : blocks) prefetch(block);
}

void PrefixIndex::insert(std::span<const std::uint64_t> blocks) {
  if (blocks.empty()) return;
  buckets_.resize(bucket_count);
  // Using a block again puts it ahead of all that are younger, which for an old one is most of them.
  const size_t young = match_within(blocks, capacity_ / 2);
  clock_ += (bytes_in(blocks.size()) - bytes_in(young)) / min_block_bytes;
  for (const std::uint64_t block : blocks) entry_for(block) = {tag_of(block), clock_};
}

// Which one that is cannot be predicted, so it is found without a branch.
PrefixIndex::Entry& PrefixIndex::entry_for(std::uint64_t block) {
  auto& entries = buckets_[block % bucket_count].entries;
  std::uint64_t best = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::uint64_t is_own = entries[i].tag == tag_of(block) ? 1 : 0;
    best = std::max(best, (is_own << 40) | (std::uint64_t{age(entries[i])} << 8) | i);
  }
  return entries[best & 0xFF];
}

std::vector<PrefixIndex::AgedBlock> PrefixIndex::contents() const {
  std::vector<AgedBlock> blocks;
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    for (const Entry& entry : buckets_[bucket].entries) {
      if (entry.tag != 0) blocks.push_back({(std::uint64_t{entry.tag} << 32) | bucket, age(entry)});
    }
  }
  return blocks;
}

void PrefixIndex::merge(std::span<const AgedBlock> contents) {
  if (!contents.empty()) buckets_.resize(bucket_count);
  for (const AgedBlock& other : contents) {
    Entry& entry = entry_for(other.block);
    if (other.age < age(entry)) entry = {tag_of(other.block), clock_ - other.age};
  }
}

void PrefixIndex::age_by(double tokens) {
  clock_ += static_cast<std::uint32_t>(std::lround(std::min(tokens, capacity_) / tokens_per_tick));
}

}  // namespace davit::routing
