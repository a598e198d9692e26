// Finds what routing, grants and counting need in a request's body, without copying or rewriting it.
#pragma once

#include <string>
#include <string_view>

#include "gateway/request/local_reply.hpp"
#include "routing/fingerprint.hpp"

namespace davit::gateway {

// Every view points into the body. A field's view is its value as written, and has no data if the field is absent.
struct ParsedBody {
  // The fields that can limit an answer's length. An engine heeds only those of the route.
  enum Limit : std::uint8_t { max_tokens = 1, max_completion_tokens = 2, max_responses_tokens = 4, n_predict = 8 };

  std::string model;
  // With its quotes in JSON, and bare in a form.
  std::string_view model_bytes;
  // SGLang's other way of naming a LoRA adapter.
  std::string adapter;
  bool is_form = false;
  bool streamed = false;
  // Whether it asks for several answers, which an engine's running usage does not add up.
  bool is_batch = false;
  // Whether the engine is to go on working after it has answered.
  bool is_background = false;
  // The longest of the fields that can hold one.
  std::string_view prompt;
  std::uint64_t estimated_tokens = 0;
  // Zero if it sets no limit.
  std::uint64_t max_output_tokens = 0;
  // Those that hold a plain count, and those that hold anything else, which an engine may yet take for one.
  std::uint8_t limits = 0;
  std::uint8_t odd_limits = 0;
  // For each prompt, by the largest of the fields that can ask for several. It is infinite if one cannot be read.
  double answers = 1;
  bool has_media = false;
  // What an engine places before the prompt.
  std::string_view tools;
  std::string_view system;
  std::string_view cache_salt;
  // In a form, stream_include_usage.
  std::string_view stream_options;
  std::string_view previous_response_id;
  std::string_view request_id;
  // A field that would have the engine connect to a host of the caller's choice; empty if there is none.
  std::string transfer_field;
  // Where a field can be added, which in a form is its last boundary. It has no data if there is no such place.
  std::string_view insertion_point;
  // Set when the body could not be understood. That matters only if the model's name is needed.
  std::string_view fault;

  void fingerprint(std::string_view served_model, std::string_view salt, routing::Fingerprint& into) const;
};

// `body` must be followed by http::Buffer::padding readable bytes. It is refused if it is nested past `max_depth`, or
// if an engine could find fields in it that this would not.
HttpResult<ParsedBody> scan_body(std::string_view body, std::string_view content_type, size_t max_depth);
// What a string or number at the top of such a body says; empty if there is none.
std::string find_field(std::string_view body, std::string_view name);
// What a JSON string says; empty for any other value, and for one too long to be a name.
std::string text_of(std::string_view written);
// As engines that validate with Pydantic read a flag, for which 1 and "yes" will do.
bool is_true(std::string_view written);

}  // namespace davit::gateway
