// Bytes on their way through the gateway. An empty buffer holds no memory, so idle connections cost little.
#pragma once

#include <memory>
#include <span>
#include <string_view>

namespace davit::http {

class Buffer {
 public:
  // This many readable bytes always follow the content, so that it can be scanned in whole vectors.
  static constexpr size_t padding = 64;

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { clear(); }

  [[nodiscard]] std::string_view view() const { return {block_.get() + begin_, size()}; }
  [[nodiscard]] size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }

  // Room for at least `count` more bytes, to be followed by `commit`. It may move the content.
  std::span<char> prepare(size_t count);
  void commit(size_t count) { end_ += count; }
  void append(std::string_view bytes);

  // Views of dropped bytes stay valid until the next call that adds or frees.
  void drop_front(size_t count) { begin_ += count; }
  // Empties the buffer and gives its memory back to this thread's pool.
  void clear();
  void swap(Buffer& other) noexcept;
  void free_if_empty() {
    if (empty()) clear();
  }

 private:
  std::unique_ptr<char[]> block_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace davit::http
