// The answers that the gateway gives itself when it cannot pass a request on.
#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace davit::gateway {

// Recorded for a caller that left, as nginx does. It is never sent.
inline constexpr int caller_left_status = 499;

// OpenAI's word for a budget that is spent.
inline constexpr std::string_view insufficient_quota_code = "insufficient_quota";

// For what a pool's picker has answered in place of a replica. The message is its body.
inline constexpr std::string_view picker_answer_code = "picker_answered";

struct LocalReply {
  int status = 500;
  // One word for programs, such as "model_not_found".
  std::string_view code;
  std::string message;
  int retry_after_seconds = 0;
};

template <class T = void>
using HttpResult = std::expected<T, LocalReply>;

template <class... Args>
std::unexpected<LocalReply> refuse(int status, std::string_view code, fmt::format_string<Args...> format,
                                   Args&&... args) {
  const bool is_temporary = status == 429 || status == 503;
  return std::unexpected(
      LocalReply{status, code, fmt::format(format, std::forward<Args>(args)...), is_temporary ? 1 : 0});
}

inline std::unexpected<LocalReply> caller_left() {
  return refuse(caller_left_status, "caller_left", "the caller left");
}

inline std::unexpected<LocalReply> still_starting() {
  return refuse(503, "gateway_starting", "the gateway is starting");
}

inline LocalReply out_of_descriptors() {
  return {503, "gateway_overloaded", "the gateway is out of file descriptors; raise its limit on open files", 1};
}

}  // namespace davit::gateway
