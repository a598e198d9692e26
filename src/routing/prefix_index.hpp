// A guess at which prompt blocks one replica still has cached, from what was sent to it, in a fixed amount of memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace davit::routing {

class PrefixIndex {
 public:
  // A million tokens, which is the order of a data-centre GPU's cache.
  static constexpr size_t default_capacity = 16384;

  // As by an LRU cache, a block is forgotten once `capacity` of the smallest blocks, or as many bytes in larger ones,
  // have been added since it was last used.
  explicit PrefixIndex(size_t capacity) : capacity_(capacity) {}
  PrefixIndex() = default;

  // How many leading blocks are held.
  [[nodiscard]] size_t match(std::span<const std::uint64_t> blocks) const;
  void insert(std::span<const std::uint64_t> blocks);

 private:
  struct Entry {
    std::uint32_t tag = 0;
    // The value of `added_` at the last use.
    std::uint32_t used_at = 0;
  };
  // One cache line.
  using Bucket = std::array<Entry, 8>;

  [[nodiscard]] bool holds(std::uint64_t block) const;
  [[nodiscard]] std::uint32_t age(const Entry& entry) const { return entry.tag == 0 ? ~0U : added_ - entry.used_at; }
  [[nodiscard]] size_t bucket_of(std::uint64_t block) const { return block & (buckets_.size() - 1); }

  size_t capacity_ = default_capacity;
  std::uint32_t added_ = 0;
  // Allocated at the first insert, so that other strategies pay nothing.
  std::vector<Bucket> buckets_;
};

}  // namespace davit::routing
