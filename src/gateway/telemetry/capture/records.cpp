#include "gateway/telemetry/capture/records.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/text.hpp"

namespace davit::gateway::capture {
namespace {

// As a JSON string; empty if `bytes` are not UTF-8.
std::string as_text(std::string_view bytes) {
  try {
    return Json(bytes).dump();
  } catch (const Json::type_error&) {
    return {};
  }
}

void append_payload(const Payload& payload, std::string_view mode, const api::TierSettings& settings,
                    std::string& into) {
  const std::string type = lowercase(trim(cut(payload.content_type, ';').first));
  const auto is_among = [&](const Strings& types) { return std::ranges::count(types, type) > 0; };
  const std::string_view bytes = std::string_view(payload.bytes).substr(0, settings.max_payload_bytes);
  const bool is_cut = bytes.size() < payload.whole_size;
  std::string text;
  if (is_among(settings.json_types) || is_among(settings.csv_types)) {
    // A cut may fall inside a character, which has at most three more bytes.
    for (size_t left_out = 0; text.empty() && left_out <= (is_cut ? 3 : 0); ++left_out) {
      text = as_text(bytes.substr(0, bytes.size() - left_out));
    }
  }
  append(into, {R"({"observedContentType":)", to_text(payload.content_type), R"(,"mode":")", mode, R"(","data":)"});
  if (text.empty()) {
    append_base64(bytes, into += '"');
    into += R"(","encoding":"BASE64")";
  } else {
    append(into, {text, R"(,"encoding":")", is_among(settings.json_types) ? "JSON" : "CSV", "\""});
  }
  into += is_cut ? R"(,"truncated":true})" : "}";
}

// A field between quotes, in which nothing can end it or its line.
std::string quoted_field(std::string_view text) {
  std::string field = "\"";
  for (const unsigned char c : text.empty() ? "-" : text.substr(0, 8192)) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      field += fmt::format("\\x{:02X}", c);
    } else {
      field += static_cast<char>(c);
    }
  }
  return field + '"';
}

std::string to_microseconds(WallTime time) { return format_precise_time(time).substr(0, 26) + 'Z'; }

}  // namespace

void append_record(const CapturedRequest& captured, const api::TierSettings& settings, std::string_view event_id,
                   std::string& into) {
  into += R"({"captureData":{)";
  if (settings.takes_input) append_payload(captured.input, "INPUT", settings, into += R"("endpointInput":)");
  if (settings.takes_input && settings.takes_output) into += ',';
  if (settings.takes_output) append_payload(captured.output, "OUTPUT", settings, into += R"("endpointOutput":)");
  append(into, {R"(},"eventMetadata":{"eventId":")", event_id, "\","});
  if (!captured.inference_id.empty()) append(into, {R"("inferenceId":)", to_text(captured.inference_id), ","});
  append(into, {R"("inferenceTime":")", format_time(captured.time), R"("},"eventVersion":"0"})", "\n"});
}

std::string format_access_line(const Request& request, const RequestRecord& record, const http::Channel& client,
                               WallTime now) {
  const http::Channel::Security security = client.security();
  const std::string_view scheme = security.protocol.empty() ? "http" : "https";
  const auto or_dash = [](std::string_view text) { return text.empty() ? "-" : text; };
  const std::string target = record.replica ? record.replica->spec.address.text() : "-";
  const std::string target_status = record.first_byte ? std::to_string(record.status) : "-";
  const Duration before = record.reading + record.queued;
  const std::string times = record.first_byte ? fmt::format("{:.3f} {:.3f} {:.3f}", to_seconds(before),
                                                            to_seconds(*record.first_byte - before),
                                                            to_seconds(record.total - *record.first_byte))
                                              : "-1 -1 -1";
  // A load balancer has its own number for a caller that left.
  const int status = record.status == caller_left_status ? 460 : record.sent_status;
  const std::string request_line = fmt::format("{} {}://{}{} HTTP/1.{}", request.method, scheme, request.host,
                                               request.path(), request.is_http_1_1 ? 1 : 0);
  return fmt::format(
      R"({} {} app/davit {} {} {} {} {} {} {} {} {} {} {} {} {} {} "-" 0 {} "forward" "-" {} "{}" "{}" "-" "-" -)"
      "\n",
      scheme, to_microseconds(now), client.peer().text(), target, times, status, target_status, record.received_bytes,
      record.sent_bytes, quoted_field(request_line), quoted_field(request.field("user-agent")),
      or_dash(security.cipher), or_dash(security.protocol), record.endpoint->key.text(), quoted_field(request.id),
      quoted_field(security.server_name), to_microseconds(now - record.total), quoted_field(record.error), target,
      target_status);
}

}  // namespace davit::gateway::capture
