// What one replica's cache really holds, by the engine's own account.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>

namespace davit::routing {

// An engine names each block by a hash that cannot be reproduced, so that name serves only as a handle. Blocks are
// found by a chain of hashes of their tokens.
class KvBlockIndex {
 public:
  // Sixteen million tokens in vLLM's blocks. What comes past it is not recorded.
  static constexpr size_t max_blocks = size_t{1} << 20;

  // `contents` are the blocks' hashes, as in TokenBlocks. Without a parent they begin a prompt.
  void store(std::span<const std::uint64_t> handles, std::span<const std::uint64_t> contents,
             std::optional<std::uint64_t> parent);
  void remove(std::span<const std::uint64_t> handles);
  // `is_empty` says that the engine's cache is, and not merely that track of it was lost.
  void forget(bool is_empty);

  // How many leading blocks of a prompt are held. `chain` is its hashes after `chain_in_place`.
  [[nodiscard]] size_t match(std::span<const std::uint64_t> chain) const;
  static void chain_in_place(std::span<std::uint64_t> contents);

  // False if the engine may hold more than is recorded.
  [[nodiscard]] bool is_complete() const { return complete_; }
  [[nodiscard]] size_t size() const { return by_handle_.size(); }

 private:
  struct Block {
    std::uint64_t chain = 0;
    // An engine reports a block once for each copy, and for each tier of memory.
    std::uint32_t copies = 0;
  };

  bool complete_ = false;
  std::unordered_map<std::uint64_t, Block> by_handle_;
  std::unordered_map<std::uint64_t, std::uint32_t> handles_by_chain_;
};

}  // namespace davit::routing
