// Counts the tokens of an answer as its bytes go by. The engine's own usage figures are taken where it gives them.
// Otherwise each event of a stream counts as one token, but for a chat's first, which only names the role. That also
// covers a stream that is cut short.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/event_stream.hpp"
#include "routing/replica.hpp"

namespace davit::gateway {

class TokenCount {
 public:
  void observe(std::string_view piece, bool is_event_stream);

  [[nodiscard]] std::optional<std::uint64_t> prompt_tokens() const { return prompt_; }
  [[nodiscard]] std::uint64_t output_tokens() const;
  [[nodiscard]] routing::Usage usage() const { return {prompt_, cached_, static_cast<double>(output_tokens())}; }
  // Untouched for an answer that is not a stream.
  [[nodiscard]] const EventStream& events() const { return events_; }

 private:
  bool find_usage(std::string_view text);

  std::optional<std::uint64_t> prompt_;
  std::optional<std::uint64_t> cached_;
  std::optional<std::uint64_t> output_;
  EventStream events_;
  std::uint64_t events_at_usage_ = 0;
  bool opens_with_role_ = false;
  // The end of what has passed, in case a usage object lies across two pieces.
  std::string tail_;
};

}  // namespace davit::gateway
