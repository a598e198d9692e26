// Finds what routing needs in a request's body, without copying or rewriting it.
#pragma once

#include <array>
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
  bool has_media = false;
  // What an engine places before the prompt, or uses to keep caches apart.
  std::string_view tools;
  std::string_view system;
  std::string_view cache_salt;
  // Set when the body could not be understood. That matters only if the model's name is needed.
  std::string_view fault;

  void fingerprint(std::string_view served_model, routing::Fingerprint& into) const;
};

// A body with another name in place of its model's, as pieces of the original.
class RenamedBody {
 public:
  RenamedBody(std::string_view body, const BodyFacts& facts, std::string_view model);

  [[nodiscard]] size_t size() const { return before_.size() + name_.size() + after_.size(); }
  [[nodiscard]] std::array<std::string_view, 4> after(std::string_view head) const {
    return {head, before_, name_, after_};
  }

 private:
  std::string_view before_;
  std::string name_;
  std::string_view after_;
};

// `body` must be followed by http::Buffer::padding readable bytes. Only nesting past `max_depth` is refused.
Verdict<BodyFacts> scan_body(std::string_view body, std::string_view content_type, size_t max_depth);
// What a string or number at the top of such a body says; empty if there is none.
std::string find_field(std::string_view body, std::string_view name);

}  // namespace davit::gateway
