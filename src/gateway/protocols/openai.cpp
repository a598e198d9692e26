#include "gateway/protocols/openai.hpp"

#include "base/json.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

std::string_view type_of(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 429: return "rate_limit_error";
    default: return status < 500 ? "invalid_request_error" : "server_error";
  }
}

std::string error_body(const LocalReply& reply, std::string_view request_id) {
  const Json error{{"message", reply.message},
                   {"type", reply.code == insufficient_quota_code ? reply.code : type_of(reply.status)},
                   {"param", nullptr},
                   {"code", reply.code}};
  return to_text({{"type", "error"}, {"error", error}, {"request_id", request_id}});
}

}  // namespace

FormattedReply OpenAiProtocol::format_error(const LocalReply& reply, std::string_view request_id) const {
  // A prefill replica's refusal reaches the caller as a decoder's would.
  if (reply.code == model_error_code && parse_json(reply.message).value_or(Json()).is_object()) {
    return {.status = reply.status, .body = reply.message};
  }
  // Both makers' clients try again after any 429, unless they are told not to.
  const bool is_spent = reply.code == insufficient_quota_code;
  return {.status = reply.status,
          .headers = is_spent ? http::Headers{{"X-Should-Retry", "false"}} : http::Headers(),
          .body = error_body(reply, request_id)};
}

std::string OpenAiProtocol::format_stream_error(const LocalReply& reply, std::string_view request_id) const {
  return fmt::format("event: error\ndata: {}\n\n", error_body(reply, request_id));
}

void OpenAiProtocol::add_local_headers(const Request& /*request*/, http::Headers& headers) const {
  headers.emplace_back("Content-Type", http::json_type);
}

void OpenAiProtocol::append_fields(const Request& /*request*/, const http::Head& response, std::string& into) const {
  copy_response_fields(response, into);
}

}  // namespace davit::gateway
