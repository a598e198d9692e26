#include "gateway/protocols/sagemaker.hpp"

#include <zlib.h>

#include "api/endpoint.hpp"
#include "base/text.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

// SageMaker's own limit on a message.
constexpr size_t max_message_bytes = 2040;

void append_number(std::string& into, std::uint32_t number, int bytes) {
  for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8) into += static_cast<char>(number >> shift);
}

void append_checksum(std::string& frame) {
  append_number(frame, crc32_z(0, reinterpret_cast<const Bytef*>(frame.data()), frame.size()), 4);
}

std::string format_headers(std::initializer_list<std::pair<std::string_view, std::string_view>> headers) {
  constexpr char string_type = 7;
  std::string block;
  for (const auto& [name, value] : headers) {
    append_number(block, name.size(), 1);
    block.append(name).push_back(string_type);
    append_number(block, value.size(), 2);
    block += value;
  }
  return block;
}

std::string format_frame(std::string_view headers, std::string_view payload) {
  constexpr size_t overhead = 16;
  std::string frame;
  frame.reserve(overhead + headers.size() + payload.size());
  append_number(frame, overhead + headers.size() + payload.size(), 4);
  append_number(frame, headers.size(), 4);
  append_checksum(frame);
  append_checksum(frame.append(headers).append(payload));
  return frame;
}

std::pair<int, std::string_view> exception_for(const LocalReply& reply, Dialect dialect) {
  if (reply.code == "missing_api_key") return {403, "MissingAuthenticationTokenException"};
  if (reply.code == "invalid_api_key" || reply.code == "invalid_token") return {403, "UnrecognizedClientException"};
  if (reply.code == "expired_api_key" || reply.code == "expired_token") return {403, "ExpiredTokenException"};
  if (reply.code == "invalid_signature") return {403, "InvalidSignatureException"};
  if (reply.code == "unknown_operation") return {400, "UnknownOperationException"};
  if (reply.code == "model_starting") return {429, "ModelNotReadyException"};
  const std::string_view invalid = dialect == Dialect::sagemaker_control ? "ValidationException" : "ValidationError";
  switch (reply.status) {
    case 403: return {403, "AccessDeniedException"};
    case 404: return {400, invalid};
    case 429: return {429, "ThrottlingException"};
    case 502:
    case 504: return {424, "ModelError"};
    case 503: return {503, "ServiceUnavailable"};
    default: return {reply.status, reply.status < 500 ? invalid : "InternalFailure"};
  }
}

FormattedReply format_exception(int status, std::string_view name, Json fields) {
  fields["__type"] = name;
  return {status, {{"X-Amzn-ErrorType", std::string(name)}}, to_text(fields)};
}

}  // namespace

FormattedReply SageMakerProtocol::format_error(const LocalReply& reply, std::string_view /*request_id*/) const {
  if (reply.code != model_error_code) {
    const auto [status, name] = exception_for(reply, dialect_);
    return format_exception(status, name, {{"Message", reply.message}});
  }
  const std::string quoted = shorten(reply.message, max_message_bytes);
  return format_exception(424, "ModelError",
                          {{"Message", fmt::format("the model answered {}: {}", reply.status, quoted)},
                           {"OriginalStatusCode", reply.status},
                           {"OriginalMessage", quoted}});
}

void SageMakerProtocol::add_local_headers(const Request& request, http::Headers& headers) const {
  headers.emplace_back("Content-Type",
                       dialect_ == Dialect::sagemaker_control ? "application/x-amz-json-1.1" : http::json_type);
  headers.emplace_back("x-amzn-RequestId", request.id);
}

void SageMakerProtocol::append_fields(const Request& request, const http::Head& response, std::string& into) const {
  append(into,
         {"x-amzn-RequestId: ", request.id, "\r\nx-Amzn-Invoked-Production-Variant: ", api::only_variant, "\r\n"});
  if (!has_frames()) return copy_response_fields(response, into);
  append(into, {"Content-Type: application/vnd.amazon.eventstream\r\nX-Amzn-SageMaker-Content-Type: ",
                response.value("content-type"), "\r\n"});
  constexpr std::string_view attributes = "X-Amzn-SageMaker-Custom-Attributes";
  if (!response.value(attributes).empty()) append(into, {attributes, ": ", response.value(attributes), "\r\n"});
}

std::string SageMakerProtocol::frame(std::string_view piece) const {
  static const std::string headers = format_headers(
      {{":message-type", "event"}, {":event-type", "PayloadPart"}, {":content-type", "application/octet-stream"}});
  return format_frame(headers, piece);
}

std::string SageMakerProtocol::format_stream_error(const LocalReply& reply, std::string_view /*request_id*/) const {
  const std::string_view code = reply.status == 504 ? "ModelInvocationTimeExceeded" : "StreamBroken";
  return format_frame(format_headers({{":message-type", "exception"},
                                      {":exception-type", "ModelStreamError"},
                                      {":content-type", "application/json"}}),
                      to_text({{"Message", reply.message}, {"ErrorCode", code}}));
}

}  // namespace davit::gateway
