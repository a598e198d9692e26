#include "gateway/request/headers.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"

namespace davit::gateway {
namespace {

using namespace std::string_view_literals;

constexpr std::array never_copied{
    "connection"sv,          "content-length"sv,   "keep-alive"sv,  "proxy-authenticate"sv,
    "proxy-authorization"sv, "proxy-connection"sv, "te"sv,          "trailer"sv,
    "transfer-encoding"sv,   "upgrade"sv,          "x-request-id"sv};
// Without Accept-Encoding the answer comes uncompressed, so that its tokens can be counted.
constexpr std::array not_for_engines{"accept-encoding"sv,      "api-key"sv,  "authorization"sv, "expect"sv, "host"sv,
                                     "x-amz-security-token"sv, "x-api-key"sv};

// The gateway alone decides which pages may read an answer. vLLM and llama.cpp would allow all.
constexpr std::array not_for_callers{"access-control-allow-credentials"sv, "access-control-allow-origin"sv,
                                     "access-control-expose-headers"sv, "x-accel-buffering"sv};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::any_of(
      names, [&](std::string_view other) { return other.size() == name.size() && equal_ignoring_case(other, name); });
}

// The Connection field may name more fields that end at this hop.
std::vector<std::string_view> named_by_connection(const http::Head& head) {
  std::vector<std::string_view> names;
  for (const http::Field& field : head.fields) {
    if (!equal_ignoring_case(field.name, "connection") || equal_ignoring_case(field.value, "keep-alive")) continue;
    for (const std::string_view name : split(field.value, ',')) names.push_back(trim(name));
  }
  return names;
}

void copy_fields(const http::Head& head, std::span<const std::string_view> left_out, std::string& into) {
  const std::vector<std::string_view> hop_by_hop = named_by_connection(head);
  for (const http::Field& field : head.fields) {
    if (is_among(never_copied, field.name) || is_among(left_out, field.name) || is_among(hop_by_hop, field.name)) {
      continue;
    }
    // An engine would read it in place of the one that the gateway adds.
    if (field.value.empty() && equal_ignoring_case(field.name, adapter_header)) continue;
    append(into, {field.name, ": ", field.value, "\r\n"});
  }
}

}  // namespace

void copy_request_fields(const http::Head& head, std::string& into) { copy_fields(head, not_for_engines, into); }

void copy_end_to_end_fields(const http::Head& head, std::string& into) {
  copy_fields(head, std::array{"expect"sv, "host"sv}, into);
}

void copy_response_fields(const http::Head& head, std::string& into) { copy_fields(head, not_for_callers, into); }

}  // namespace davit::gateway
