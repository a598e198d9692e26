// Which header fields cross the gateway.
#pragma once

#include <string>

#include "http/parser.hpp"

namespace davit::gateway {

// At /invocations, vLLM takes the model from this header alone. Its older releases take it from the body alone.
constexpr std::string_view adapter_header = "x-amzn-sagemaker-adapter-identifier";

// Both leave out the fields that describe one connection, and those that the gateway writes itself. A request also
// loses the caller's credentials.
void copy_request_fields(const http::Head& head, std::string& into);
void copy_response_fields(const http::Head& head, std::string& into);

inline void append(std::string& into, std::initializer_list<std::string_view> pieces) {
  for (const std::string_view piece : pieces) into += piece;
}

}  // namespace davit::gateway
