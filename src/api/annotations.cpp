#include "api/annotations.hpp"

namespace davit::api {

Result<Duration> read_duration_annotation(const Json& object, std::string_view annotation, Duration fallback) {
  const std::string& text = annotation_of(object, annotation);
  Result<Duration> duration = text.empty() ? fallback : parse_duration(text);
  if (!duration) return fail(duration.error()).within(annotation);
  return duration;
}

Result<std::uint16_t> read_port_annotation(const Json& object, std::string_view annotation, std::uint16_t fallback) {
  const std::string& text = annotation_of(object, annotation);
  if (text.empty()) return fallback;
  if (const auto port = parse_number<std::uint16_t>(trim(text))) return *port;
  return fail(Code::invalid, "{} holds \"{}\"", annotation, shorten(text, 80)).next_step("write a port's number");
}

Result<bool> read_bool_annotation(const Json& object, std::string_view annotation, bool fallback) {
  const std::string& text = annotation_of(object, annotation);
  if (text.empty()) return fallback;
  if (text == "true" || text == "false") return text == "true";
  return fail(Code::invalid, "{} holds \"{}\"", annotation, shorten(text, 80)).next_step(R"(write "true" or "false")");
}

}  // namespace davit::api
