#include "gateway/protocols/token_counter.hpp"

#include "base/pattern.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_head_bytes = 512;

// A chat's first event often only names the role, and is no token.
bool opens_with_role(std::string_view events) {
  return matches_pattern(events, R"("role": ?"\w+", ?"content": ?(""|null)|"content": ?(""|null), ?"role":)");
}

}  // namespace

void TokenCounter::observe(std::string_view piece, bool is_event_stream) {
  is_event_stream_ = is_event_stream;
  const bool has_usage = usage_.observe(piece, is_event_stream);
  if (!is_event_stream) return;
  if (events_.output_events() == 0) opening_ += piece.substr(0, max_head_bytes - opening_.size());
  events_.observe(piece);
  if (has_usage) events_at_usage_ = events_.output_events() + (events_.is_at_boundary() ? 0 : 1);
}

TokenCounter::Total TokenCounter::total(const ParsedBody& body) const {
  const bool is_cut_short = is_event_stream_ && !events_.is_closed();
  Tokens tokens = is_cut_short && body.is_batch ? Tokens() : usage_.reported();
  const std::uint64_t events = events_.output_events();
  if (is_event_stream_ && !tokens.output) {
    tokens.output = events - (events > 0 && opens_with_role(opening_) ? 1 : 0);
    tokens.is_estimated = true;
  } else if (is_cut_short && events > events_at_usage_) {
    tokens.output = *tokens.output + events - events_at_usage_;
    tokens.is_estimated = true;
  }
  const routing::Usage usage{tokens.prompt, tokens.cached, static_cast<double>(tokens.output.value_or(0))};
  tokens.is_estimated = tokens.is_estimated || !tokens.prompt;
  tokens.prompt = tokens.prompt.value_or(body.estimated_tokens);
  return {tokens, usage};
}

}  // namespace davit::gateway
