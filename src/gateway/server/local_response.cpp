#include "gateway/server/local_response.hpp"

namespace davit::gateway {

FormattedReply format_refusal(const LocalReply& reply, const Request& request) {
  if (reply.code == picker_answer_code) return {.status = reply.status, .body = reply.message};
  FormattedReply formatted = protocol_of(request.dialect).format_error(reply, request.id);
  if (reply.retry_after_seconds > 0) {
    formatted.headers.emplace_back("Retry-After", std::to_string(reply.retry_after_seconds));
  }
  if (formatted.status == 401) formatted.headers.emplace_back("WWW-Authenticate", "Bearer");
  return formatted;
}

std::string format_local_head(const FormattedReply& reply, const Request& request) {
  http::Headers headers = reply.headers;
  headers.insert(headers.end(), request.response_headers.begin(), request.response_headers.end());
  // Some clients parse whatever is said to be JSON, so only a body that is sent has a type. A picker's has its own.
  const bool is_redirect = !http::header_value(reply.headers, "location").empty();
  const bool has_type = !http::header_value(request.response_headers, "content-type").empty();
  if (request.method != "HEAD" && !is_redirect && !has_type) {
    protocol_of(request.dialect).add_local_headers(request, headers);
  }
  headers.emplace_back("Content-Length", std::to_string(reply.body.size()));
  headers.emplace_back("X-Request-Id", request.id);
  if (!request.keep_alive) headers.emplace_back("Connection", "close");
  return http::format_head(reply.status, headers);
}

}  // namespace davit::gateway
