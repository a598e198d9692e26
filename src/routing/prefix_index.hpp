// A guess at which prompt blocks one replica still has cached, from what was sent to it, in a fixed amount of memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace davit::routing {

// Finds how many of a prompt's blocks are held, a step at a time. A block is used whenever a later one is, so those
// held are a prefix. It takes two steps if that has `guess` blocks.
class Bisection {
 public:
  Bisection(size_t blocks, size_t guess) : high_(blocks), guess_(guess) {}

  [[nodiscard]] bool is_done() const { return low_ == high_; }
  // The block to look up.
  [[nodiscard]] size_t next() const;
  void narrow(bool is_held) { (is_held ? low_ : high_) = next() + (is_held ? 1 : 0); }
  [[nodiscard]] size_t result() const { return low_; }

 private:
  size_t low_ = 0;
  size_t high_;
  size_t guess_;
};

// A block's age is how many tokens have entered the cache since it was last used. As in an LRU cache, it is taken to
// be held for as long as that is less than the capacity.
class PrefixIndex {
 public:
  // The order of a data-centre GPU's cache. It stands until the engine or its answers show otherwise.
  static constexpr double default_capacity = 1'000'000;

  // How many leading blocks are held. The search is shortest when that is `guess`.
  [[nodiscard]] size_t match(std::span<const std::uint64_t> blocks, size_t guess = 0) const {
    return match_within(blocks, capacity_, guess);
  }
  // The same for a cache of another size.
  [[nodiscard]] size_t match_within(std::span<const std::uint64_t> blocks, double tokens, size_t guess = 0) const;
  // Infinite for a block that is not remembered.
  [[nodiscard]] double age_of(std::uint64_t block) const;
  // These let the waits for memory of several look-ups overlap.
  void prefetch(std::uint64_t block) const;
  void prefetch(std::span<const std::uint64_t> blocks) const;

  void insert(std::span<const std::uint64_t> blocks);
  // Its blocks, for another gateway's index. Only the bits that an index uses are right.
  struct AgedBlock {
    std::uint64_t block = 0;
    // In the smallest blocks.
    std::uint32_t age = 0;
  };
  [[nodiscard]] std::vector<AgedBlock> contents() const;
  // A block that both have takes the lesser age.
  void merge(std::span<const AgedBlock> contents);
  // For tokens that entered the cache by another way.
  void age_by(double tokens);
  void clear() { buckets_.clear(); }

  [[nodiscard]] double capacity() const { return capacity_; }
  void set_capacity(double tokens) { capacity_ = tokens; }

 private:
  struct Entry {
    std::uint32_t tag = 0;
    // The value of `clock_` at the last use.
    std::uint32_t used_at = 0;
  };
  struct alignas(64) Bucket {
    std::array<Entry, 8> entries;
  };
  // 256 KiB, which describes from two million tokens of short prompts to thirty million of long ones.
  static constexpr size_t bucket_count = 4096;

  [[nodiscard]] std::uint32_t age(const Entry& entry) const { return entry.tag == 0 ? ~0U : clock_ - entry.used_at; }
  // The block's own entry, or else the oldest that it could take.
  Entry& entry_for(std::uint64_t block);

  double capacity_ = default_capacity;
  // Counts the smallest blocks.
  std::uint32_t clock_ = 0;
  // Allocated at the first insert, so that other strategies pay nothing.
  std::vector<Bucket> buckets_;
};

}  // namespace davit::routing
