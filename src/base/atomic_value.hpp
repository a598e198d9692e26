// A value that one thread replaces whole while others read it. A reader keeps the version that it got.
#pragma once

#include <memory>
#include <mutex>

namespace davit {

template <class T>
class AtomicValue {
 public:
  // Null until the first `set`.
  [[nodiscard]] std::shared_ptr<const T> get() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }

  void set(T value) {
    auto replaced = std::make_shared<const T>(std::move(value));
    const std::scoped_lock lock(mutex_);
    value_.swap(replaced);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const T> value_;
};

}  // namespace davit
