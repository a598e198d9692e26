// Coroutines for code that runs on one event loop. They are bare, with no executor or cancellation state, because
// every request passes through several.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace davit::http {

// Gives a promise's coroutine a frame that this thread has used before. A request makes a dozen, and many requests at
// once are more than malloc keeps at hand.
struct RecycledFrame {
  static void* operator new(std::size_t size);
  static void operator delete(void* frame, std::size_t size) noexcept;
};

// The part of a promise that holds what the coroutine returned.
template <class T>
struct ReturnValue {
  void return_value(T value) { result.emplace(std::move(value)); }
  T take() { return std::move(*result); }

  std::optional<T> result;
};

template <>
struct ReturnValue<void> {
  void return_void() noexcept {}
  void take() {}
};

// Starts when it is called. It must be awaited at once, unless it waits only for connections: such a task may run
// beside its caller, and is cancelled when it is destroyed.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : ReturnValue<T>, RecycledFrame {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() noexcept { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  ~Task() {
    if (coroutine_) coroutine_.destroy();
  }

  [[nodiscard]] bool is_done() const noexcept { return coroutine_.done(); }

  [[nodiscard]] bool await_ready() const noexcept { return is_done(); }
  void await_suspend(std::coroutine_handle<> caller) noexcept { coroutine_.promise().caller = caller; }
  T await_resume() { return coroutine_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

  std::coroutine_handle<promise_type> coroutine_;
};

// The outermost coroutine: nothing awaits it, and it frees itself when it ends.
struct Detached {
  struct promise_type {
    Detached get_return_object() noexcept { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept { std::terminate(); }
  };
};

}  // namespace davit::http
