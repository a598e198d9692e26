// Which header fields cross the gateway.
#pragma once

#include <array>
#include <charconv>
#include <string>

#include "http/parser.hpp"

namespace davit::gateway {

// At /invocations, vLLM takes the model from this header alone. Its older releases take it from the body alone.
constexpr std::string_view adapter_header = "x-amzn-sagemaker-adapter-identifier";

// Tells llm-d's sidecar on a decoder which replica is to read the prompt.
constexpr std::string_view prefiller_header = "x-prefiller-host-port";
// The older name, which the sidecar still reads.
constexpr std::string_view prefiller_url_header = "x-prefiller-url";

// Names the model that served, where another might have.
constexpr std::string_view served_model_header = "X-Davit-Model";

// Both leave out the fields that describe one connection, and those that the gateway writes itself. A request also
// loses the caller's credentials.
void copy_request_fields(const http::Head& head, std::string& into);
void copy_response_fields(const http::Head& head, std::string& into);
// For a message of ordinary HTTP, which loses only the first kind, its Host and its Expect.
void copy_end_to_end_fields(const http::Head& head, std::string& into);

// A number as text, with no allocation.
class Digits {
 public:
  explicit Digits(std::uint64_t number, int base = 10)
      : end_(std::to_chars(text_.begin(), text_.end(), number, base).ptr) {}
  Digits(const Digits&) = delete;

  [[nodiscard]] std::string_view view() const { return {text_.begin(), end_}; }

 private:
  std::array<char, 20> text_{};
  const char* end_;
};

}  // namespace davit::gateway
