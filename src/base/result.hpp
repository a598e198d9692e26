// How every fallible call reports failure: what went wrong, whose fault it was, and what to do next.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace davit {

enum class Code : std::uint8_t {
  // A command was called wrongly.
  misuse,
  invalid,
  denied,
  not_found,
  already_exists,
  conflict,
  expired,
  too_large,
  no_space,
  unavailable,
  internal,
};

enum class Fault : std::uint8_t { caller, peer, self };

struct Error {
  Code code = Code::internal;
  std::string message;
  std::string next_step;

  [[nodiscard]] Fault fault() const;
  // Whether the same call, unchanged, may succeed later.
  [[nodiscard]] bool retryable() const;
  // The message and the next step as one line.
  [[nodiscard]] std::string text() const;
};

template <class T = void>
using Result = std::expected<T, Error>;

// An error on its way into a Result of any type.
class [[nodiscard]] Failure {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}

  template <class... Args>
  Failure next_step(fmt::format_string<Args...> format, Args&&... args) && {
    error_.next_step = fmt::format(format, std::forward<Args>(args)...);
    return std::move(*this);
  }

  // Puts `context` and a colon before the message.
  Failure within(std::string_view context) &&;

  template <class T>
  operator Result<T>() && {
    return std::unexpected(std::move(error_));
  }

 private:
  Error error_;
};

inline Failure fail(Error error) { return Failure(std::move(error)); }

template <class... Args>
Failure fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{.code = code, .message = fmt::format(format, std::forward<Args>(args)...)});
}

// The failure of a system call that set errno to `number` while trying to `action` (such as "write") `subject`.
Failure fail_system(int number, std::string_view action, std::string_view subject);

template <class T>
bool failed_with(const Result<T>& result, Code code) {
  return !result && result.error().code == code;
}

}  // namespace davit

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...) DAVIT_TRY(DAVIT_JOIN(tried_, __COUNTER__), __VA_ARGS__)
#define DAVIT_JOIN(a, b) DAVIT_PASTE(a, b)
#define DAVIT_PASTE(a, b) a##b
#define DAVIT_TRY(name, ...)                                    \
  ({                                                            \
    auto name = (__VA_ARGS__);                                  \
    if (!name) return std::unexpected(std::move(name.error())); \
    std::move(name).value();                                    \
  })
