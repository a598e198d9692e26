#include "routing/kv_block_index.hpp"

#include <algorithm>

#include "routing/fingerprint.hpp"

namespace davit::routing {

void KvBlockIndex::store(std::span<const std::uint64_t> handles, std::span<const std::uint64_t> contents,
                         std::optional<std::uint64_t> parent) {
  const auto known_parent = parent ? by_handle_.find(*parent) : by_handle_.end();
  const bool can_chain = contents.size() == handles.size() && (!parent || known_parent != by_handle_.end());
  std::uint64_t chain = known_parent == by_handle_.end() ? 0 : known_parent->second.chain;
  for (size_t i = 0; i < handles.size(); ++i) {
    if (const auto known = by_handle_.find(handles[i]); known != by_handle_.end()) {
      ++known->second.copies;
      chain = known->second.chain;
    } else if (can_chain && by_handle_.size() < max_blocks) {
      chain = combine(chain, contents[i]);
      by_handle_[handles[i]] = {chain, 1};
      ++handles_by_chain_[chain];
    } else {
      complete_ = false;
    }
  }
}

void KvBlockIndex::remove(std::span<const std::uint64_t> handles) {
  for (const std::uint64_t handle : handles) {
    const auto block = by_handle_.find(handle);
    if (block == by_handle_.end() || --block->second.copies > 0) continue;
    if (--handles_by_chain_[block->second.chain] == 0) handles_by_chain_.erase(block->second.chain);
    by_handle_.erase(block);
  }
}

void KvBlockIndex::forget(bool is_empty) {
  *this = {};
  complete_ = is_empty;
}

size_t KvBlockIndex::match(std::span<const std::uint64_t> chain) const {
  // Engines evict a prompt from its end, so what is held is a prefix.
  const auto holds = [this](std::uint64_t link) { return handles_by_chain_.contains(link); };
  if (chain.empty() || !holds(chain.front())) return 0;
  return std::ranges::partition_point(chain, holds) - chain.begin();
}

void KvBlockIndex::chain_in_place(std::span<std::uint64_t> contents) {
  std::uint64_t chain = 0;
  for (std::uint64_t& content : contents) content = chain = combine(chain, content);
}

}  // namespace davit::routing
