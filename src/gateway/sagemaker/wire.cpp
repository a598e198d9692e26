#include "gateway/sagemaker/wire.hpp"

#include <zlib.h>

#include "api/endpoint.hpp"
#include "gateway/headers.hpp"

namespace davit::gateway::sagemaker {
namespace {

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

std::pair<int, std::string_view> kind_of(const Refusal& refusal, Dialect dialect) {
  if (refusal.code == "missing_api_key") return {403, "MissingAuthenticationTokenException"};
  if (refusal.code == "invalid_api_key") return {403, "UnrecognizedClientException"};
  if (refusal.code == "invalid_signature") return {403, "InvalidSignatureException"};
  if (refusal.code == "unknown_operation") return {400, "UnknownOperationException"};
  if (refusal.code == "model_starting") return {429, "ModelNotReadyException"};
  const std::string_view invalid = dialect == Dialect::control ? "ValidationException" : "ValidationError";
  switch (refusal.status) {
    case 403: return {403, "AccessDeniedException"};
    case 404: return {400, invalid};
    case 429: return {429, "ThrottlingException"};
    case 502:
    case 504: return {424, "ModelError"};
    case 503: return {503, "ServiceUnavailable"};
    default: return {refusal.status, refusal.status < 500 ? invalid : "InternalFailure"};
  }
}

Fault model_error(int status, std::string_view answer) {
  constexpr std::string_view name = "ModelError";
  const std::string said = shorten(answer, max_message_bytes);
  return {424, name,
          to_text({{"__type", name},
                   {"Message", fmt::format("the model answered {}: {}", status, said)},
                   {"OriginalStatusCode", status},
                   {"OriginalMessage", said}})};
}

}  // namespace

Fault translate(const Refusal& refusal, Dialect dialect) {
  if (refusal.code == model_error_code) return model_error(refusal.status, refusal.message);
  const auto [status, name] = kind_of(refusal, dialect);
  return {status, name, to_text({{"__type", name}, {"Message", refusal.message}})};
}

void append_answer_fields(const Request& request, const http::Head& answer, std::string& into) {
  append(into,
         {"x-amzn-RequestId: ", request.id, "\r\nx-Amzn-Invoked-Production-Variant: ", api::only_variant, "\r\n"});
  if (request.dialect != Dialect::stream) return;
  append(into, {"Content-Type: ", event_stream_type,
                "\r\nX-Amzn-SageMaker-Content-Type: ", answer.value("content-type"), "\r\n"});
  constexpr std::string_view attributes = "X-Amzn-SageMaker-Custom-Attributes";
  if (!answer.value(attributes).empty()) append(into, {attributes, ": ", answer.value(attributes), "\r\n"});
}

std::string payload_frame(std::string_view bytes) {
  static const std::string headers = format_headers(
      {{":message-type", "event"}, {":event-type", "PayloadPart"}, {":content-type", "application/octet-stream"}});
  return format_frame(headers, bytes);
}

std::string error_frame(const Refusal& refusal) {
  const std::string_view code = refusal.status == 504 ? "ModelInvocationTimeExceeded" : "StreamBroken";
  return format_frame(format_headers({{":message-type", "exception"},
                                      {":exception-type", "ModelStreamError"},
                                      {":content-type", "application/json"}}),
                      to_text({{"Message", refusal.message}, {"ErrorCode", code}}));
}

}  // namespace davit::gateway::sagemaker
