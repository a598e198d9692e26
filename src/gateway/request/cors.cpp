#include "gateway/request/cors.hpp"

#include <algorithm>

#include "base/pattern.hpp"

namespace davit::gateway {

Result<std::string> read_origin(std::string_view text) {
  std::string origin = replace_pattern(lowercase(text), "^(http://.*):80/?$|^(https://.*):443/?$|/$", R"(\1\2)");
  if (matches_pattern(origin, R"(^(\*|[a-z][-+.a-z0-9]*://[-.\w:\[\]]+)$)")) return origin;
  return fail(Code::invalid, "\"{}\" is not an origin", text).next_step("write it like https://chat.example.com, or *");
}

void apply_cors(const Strings& origins, Request& request) {
  if (origins.empty()) return;
  request.response_headers.emplace_back("Vary", "Origin");
  const auto allows = [&](const std::string& origin) { return origin == "*" || origin == request.origin; };
  if (request.origin.empty() || std::ranges::none_of(origins, allows)) return;
  request.response_headers.emplace_back("Access-Control-Allow-Origin", request.origin);
  request.response_headers.emplace_back("Access-Control-Expose-Headers", "*");
  request.from_foreign_page = false;
}

HttpResult<http::Headers> answer_preflight(const Request& request) {
  if (http::header_value(request.response_headers, "access-control-allow-origin").empty()) {
    return refuse(403, "foreign_origin", "pages from {} may not call this gateway (--cors-origin)",
                  shorten(request.origin, 200));
  }
  return http::Headers{{"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                       {"Access-Control-Allow-Headers", std::string(request.field("access-control-request-headers"))},
                       {"Access-Control-Allow-Private-Network", "true"},
                       {"Access-Control-Max-Age", "600"}};
}

}  // namespace davit::gateway
