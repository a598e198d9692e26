// Finds what routing needs in a request's body, without copying or rewriting it.
#pragma once

#include <string>
#include <string_view>

#include "gateway/refusal.hpp"
#include "routing/fingerprint.hpp"

namespace davit::gateway {

// Every view points into the body.
struct BodyFacts {
  std::string model;
  // The bytes that spell the model's name: with their quotes in JSON, and bare in a form.
  std::string_view model_bytes;
  bool is_form = false;
  bool streamed = false;
  std::string_view prompt;
  std::uint64_t estimated_tokens = 0;
  // What an engine places before the prompt, or uses to keep caches apart.
  std::string_view tools;
  std::string_view system;
  std::string_view cache_salt;
  // Set when the body could not be understood. That matters only if the model's name is needed.
  std::string_view fault;

  void fingerprint(routing::Fingerprint& into) const;
  // `name` as it must be written in place of `model_bytes`.
  [[nodiscard]] std::string spell(const std::string& name) const;
};

// `body` must be followed by http::Buffer::padding readable bytes. Only nesting past `max_depth` is refused.
Verdict<BodyFacts> scan_body(std::string_view body, std::string_view content_type, size_t max_depth);

}  // namespace davit::gateway
