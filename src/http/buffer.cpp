#include "http/buffer.hpp"

#include <algorithm>
#include <vector>

namespace davit::http {
namespace {

// Most requests and every piece of a stream fit in one pooled block.
constexpr size_t pooled_capacity = size_t{32} << 10;
constexpr size_t max_pooled_blocks = 128;

thread_local std::vector<std::unique_ptr<char[]>> pool;

std::unique_ptr<char[]> allocate(size_t capacity) {
  if (capacity != pooled_capacity || pool.empty()) {
    return std::make_unique_for_overwrite<char[]>(capacity + Buffer::padding);
  }
  auto block = std::move(pool.back());
  pool.pop_back();
  return block;
}

}  // namespace

std::span<char> Buffer::prepare(size_t count) {
  if (capacity_ - end_ < count) {
    const size_t held = size();
    const size_t capacity = std::max({pooled_capacity, held + count, 2 * held});
    auto block = allocate(capacity);
    view().copy(block.get(), held);
    clear();
    block_ = std::move(block);
    capacity_ = capacity;
    end_ = held;
  }
  return {block_.get() + end_, capacity_ - end_};
}

void Buffer::append(std::string_view bytes) {
  bytes.copy(prepare(bytes.size()).data(), bytes.size());
  commit(bytes.size());
}

void Buffer::swap(Buffer& other) noexcept {
  block_.swap(other.block_);
  std::swap(capacity_, other.capacity_);
  std::swap(begin_, other.begin_);
  std::swap(end_, other.end_);
}

void Buffer::clear() {
  if (capacity_ == pooled_capacity && pool.size() < max_pooled_blocks) pool.push_back(std::move(block_));
  block_.reset();
  capacity_ = begin_ = end_ = 0;
}

}  // namespace davit::http
