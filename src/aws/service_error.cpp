#include "aws/service_error.hpp"

#include <pugixml.hpp>

#include "base/json.hpp"
#include "base/pattern.hpp"

namespace davit::aws {
namespace {

// AWS gives most of these with the status 400.
constexpr std::string_view throttling_names =
    R"(\w*Throttl\w*|SlowDown|TooManyRequestsException|RequestLimitExceeded|BandwidthLimitExceeded|LimitExceededException)";
constexpr std::string_view transient_names =
    "RequestTimeout|RequestTimeoutException|PriorRequestNotComplete|IDPCommunicationError|OperationAborted";

}  // namespace

ErrorBody ErrorBody::read(const http::Response& response) {
  if (pugi::xml_document xml; xml.load_string(response.body.c_str())) {
    const auto field = [&](const char* path) { return xml.select_node(path).node().child_value(); };
    return {field("//Code"), field("//Message"), field("//Region")};
  }
  const Json json = parse_json(response.body).value_or(Json());
  // The name may follow its namespace and a "#", and in the header comes before a ":".
  const std::string type = text_at_or(json, "__type", cut(response.header("x-amzn-errortype"), ':').first);
  return {type.substr(type.rfind('#') + 1), text_at_or(json, "message", text_at(json, "Message"))};
}

Failure service_error(std::string_view service, const http::Response& response) {
  const ErrorBody body = ErrorBody::read(response);
  Code code = Code::invalid;
  if (response.status == 401 || response.status == 403) code = Code::denied;
  if (response.status == 404 || body.name.ends_with("NotFound")) code = Code::not_found;
  if (response.status >= 500 || response.status == 408 || response.status == 429 ||
      matches_pattern(body.name, fmt::format("^({}|{})$", throttling_names, transient_names))) {
    code = Code::unavailable;
  }
  return fail(code, "{} answered {}{}{}{}{}", service, response.status, body.name.empty() ? "" : " ", body.name,
              body.message.empty() ? "" : ": ", shorten(body.message, 300));
}

bool is_throttling(const Error& error) {
  return matches_pattern(error.message, fmt::format(R"(^\w+ answered (429|\d+ ({}))\b)", throttling_names));
}

}  // namespace davit::aws
