#include "http/task.hpp"

#include <array>

namespace davit::http {
namespace {

constexpr size_t frame_size_step = 64;
constexpr size_t max_spare_frames = 128;
#if defined(__SANITIZE_ADDRESS__)
// The sanitizer must see a frame freed, to catch its later use.
constexpr size_t spare_sizes = 0;
#else
constexpr size_t spare_sizes = 48;
#endif

// Those of one size, each holding the address of the next.
class SpareFrames {
 public:
  SpareFrames() = default;
  SpareFrames(const SpareFrames&) = delete;
  SpareFrames& operator=(const SpareFrames&) = delete;
  ~SpareFrames() {
    while (count_ > 0) ::operator delete(take());
  }

  [[nodiscard]] size_t count() const { return count_; }

  void* take() {
    --count_;
    return std::exchange(newest_, *static_cast<void**>(newest_));
  }

  void keep(void* frame) {
    ++count_;
    *static_cast<void**>(frame) = std::exchange(newest_, frame);
  }

 private:
  void* newest_ = nullptr;
  size_t count_ = 0;
};

thread_local std::array<SpareFrames, spare_sizes> spare_frames;

size_t steps_in(size_t size) { return (size + frame_size_step - 1) / frame_size_step; }

}  // namespace

void* RecycledFrame::operator new(size_t size) {
  const size_t steps = steps_in(size);
  if (steps < spare_frames.size() && spare_frames[steps].count() > 0) return spare_frames[steps].take();
  return ::operator new(steps * frame_size_step);
}

void RecycledFrame::operator delete(void* frame, size_t size) noexcept {
  const size_t steps = steps_in(size);
  if (steps < spare_frames.size() && spare_frames[steps].count() < max_spare_frames) {
    return spare_frames[steps].keep(frame);
  }
  ::operator delete(frame);
}

}  // namespace davit::http
