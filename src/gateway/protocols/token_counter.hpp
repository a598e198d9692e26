// Counts the tokens of an answer as its bytes go by. The engine's own figures are taken where it gives them. Each event
// that no figure covers, as in a stream that is cut short, counts as one token.
#pragma once

#include "gateway/protocols/event_stream.hpp"
#include "gateway/protocols/usage_reader.hpp"
#include "gateway/request/body.hpp"
#include "routing/replica.hpp"

namespace davit::gateway {

class TokenCounter {
 public:
  void observe(std::string_view piece, bool is_event_stream);

  struct Total {
    Tokens tokens;
    // The part that the router may learn from, which has no estimate of the prompt.
    routing::Usage usage;
  };
  // For the request that has this body.
  [[nodiscard]] Total total(const ParsedBody& body) const;
  // Untouched for an answer that is not a stream.
  [[nodiscard]] const EventStream& events() const { return events_; }

 private:
  UsageReader usage_;
  EventStream events_;
  bool is_event_stream_ = false;
  std::uint64_t events_at_usage_ = 0;
  // The stream's first bytes.
  std::string opening_;
};

}  // namespace davit::gateway
