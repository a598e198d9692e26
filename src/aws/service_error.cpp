#include "aws/service_error.hpp"

#include <pugixml.hpp>

#include "base/json.hpp"
#include "base/pattern.hpp"

namespace davit::aws {

Failure service_error(std::string_view service, const http::Response& response) {
  const Json json = parse_json(response.body).value_or(Json());
  std::string name = text_at(json, "__type");
  std::string message = text_at_or(json, "message", text_at(json, "Message"));
  if (pugi::xml_document xml; json.is_null() && xml.load_string(response.body.c_str())) {
    name = xml.select_node("//Code").node().child_value();
    message = xml.select_node("//Message").node().child_value();
  }
  Code code = Code::invalid;
  if (response.status == 401 || response.status == 403) code = Code::denied;
  if (response.status == 404 || name.ends_with("NotFound")) code = Code::not_found;
  if (response.status >= 500 || response.status == 429 || name.contains("Throttl")) code = Code::unavailable;
  return fail(code, "{} answered {}{}{}{}{}", service, response.status, name.empty() ? "" : " ", name,
              message.empty() ? "" : ": ", shorten(message, 300));
}

bool is_throttling(const Error& error) {
  return matches_pattern(error.message, R"(^\w+ answered (429|\d+ \S*(SlowDown|Throttl)))");
}

}  // namespace davit::aws
