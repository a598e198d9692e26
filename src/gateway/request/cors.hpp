// Lets pages from the origins that an administrator names call the gateway from a browser.
#pragma once

#include "gateway/request/request.hpp"

namespace davit::gateway {

// As a browser writes it, such as "https://chat.example.com", or "*" for any.
Result<std::string> read_origin(std::string_view text);
// If the request is from one of these origins, it gains the answer's headers and no longer counts as foreign.
void apply_cors(const Strings& origins, Request& request);
// The further headers of the answer to a browser's question of whether it may send a request.
HttpResult<http::Headers> answer_preflight(const Request& request);

inline bool is_preflight(const Request& request) { return request.method == "OPTIONS" && !request.origin.empty(); }

}  // namespace davit::gateway
