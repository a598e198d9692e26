#include "gateway/monitor/cache_indexer.hpp"

#include "base/log.hpp"
#include "engines/cache_events.hpp"

namespace davit::gateway {
namespace {

using engines::CacheEvent;

// Blocks that depend on more than their tokens and salt are spoiled, so that no plain prompt matches them or what
// follows them.
std::vector<std::uint64_t> contents_of(const CacheEvent& event) {
  if (event.tokens.empty()) return {};
  std::vector<std::uint64_t> contents = routing::TokenBlocks(event.tokens, event.block_size, event.salt).hashes;
  if (event.plain_blocks < contents.size()) contents[event.plain_blocks] = ~contents[event.plain_blocks];
  return contents;
}

}  // namespace

void CacheIndexer::take(std::uint64_t sequence, std::string_view payload) {
  if (sequence < next_) return;
  if (sequence > next_) {
    ++replica_->lost_events;
    warn(fmt::format("batches {} to {} of its cache events cannot be replayed", next_, sequence - 1));
  }
  if (sequence > next_ || sequence == 0) forget(sequence == 0);
  next_ = sequence + 1;

  const Result<std::vector<CacheEvent>> events = engines::decode_cache_events(payload);
  if (!events) return note_malformed(events.error().message);
  for (const CacheEvent& event : *events) {
    const std::vector<std::uint64_t> contents = contents_of(event);
    pool_->under_lock([&] {
      routing::KvBlockIndex& held = replica_->kv_blocks;
      if (event.type == CacheEvent::Type::cleared) held.forget(true);
      if (event.type == CacheEvent::Type::removed) held.remove(event.blocks);
      if (event.type == CacheEvent::Type::stored) held.store(event.blocks, contents, event.parent);
      if (!contents.empty()) replica_->block_size = event.block_size;
    });
  }
}

// The batch may have removed anything.
void CacheIndexer::note_malformed(std::string_view fault) {
  ++replica_->bad_events;
  warn(fmt::format("a batch of its cache events is malformed ({})", fault));
  forget(false);
}

void CacheIndexer::restart() {
  next_ = 0;
  forget(false);
  pool_->under_lock([&] { replica_->block_size = 0; });
}

void CacheIndexer::forget(bool is_empty) {
  routing::KvBlockIndex old;
  old.forget(is_empty);
  // Freeing a large record takes milliseconds, which are spent outside the lock.
  pool_->under_lock([&] { std::swap(old, replica_->kv_blocks); });
}

void CacheIndexer::warn(std::string_view what) {
  if (Clock::now() < quiet_until_) return;
  quiet_until_ = Clock::now() + 1min;
  log::warning("{}: {}, so what it held before is guessed as with prefixaware", replica_->name, what);
}

}  // namespace davit::gateway
