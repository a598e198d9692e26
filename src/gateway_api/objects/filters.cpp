#include "gateway_api/objects/filters.hpp"

#include "base/pattern.hpp"
#include "gateway_api/objects/match.hpp"

namespace davit::gateway_api {
namespace {

Result<> add_header_edits(const Json& modifier, http::HeaderEdits& edits) {
  using enum http::HeaderEdit::Action;
  for (const std::string& name : strings_at(modifier, "remove")) edits.push_back({remove, name});
  for (const auto& [field, action] : {std::pair("set", set), {"add", add}}) {
    for (const Json& header : list_at(modifier, field)) {
      edits.push_back({action, text_at(header, "name"), text_at(header, "value")});
    }
  }
  const auto unsafe = std::ranges::find_if_not(edits, &http::HeaderEdit::is_safe);
  if (unsafe == edits.end()) return {};
  if (equal_ignoring_case(unsafe->name, "host")) return fail(Code::invalid, "only a URLRewrite can change the host");
  return fail(Code::invalid, "the header {} is Davit's to set, or has a control character",
              printable(shorten(unsafe->name, 80)));
}

// For a redirect or a rewrite.
Result<> add_url_edits(const Json& json, Filters& filters) {
  if (json.contains("hostname")) filters.host = text_at(json, "hostname");
  if (!json.contains("path")) return {};
  const bool replaces_prefix = text_at(json, "path.type") == "ReplacePrefixMatch";
  filters.path = {text_at(json, replaces_prefix ? "path.replacePrefixMatch" : "path.replaceFullPath"), replaces_prefix};
  if (matches_pattern(filters.path->replacement, R"(^(/[!"$->@-~]*)?$)")) return {};
  return fail(Code::invalid, "\"{}\" is not a path", printable(shorten(filters.path->replacement, 80)))
      .next_step("begin it with a slash, and percent-encode what is not plain ASCII");
}

}  // namespace

std::string PathEdit::apply(std::string_view path, std::string_view prefix) const {
  std::string edited =
      replaces_prefix ? concatenate({without_final_slash(replacement), path.substr(prefix.size())}) : replacement;
  return edited.empty() ? "/" : edited;
}

std::string Redirect::location(bool is_tls, std::uint16_t listener_port, std::string_view host,
                               std::string_view target) const {
  const bool is_to_tls = scheme.empty() ? is_tls : scheme == "https";
  const std::uint16_t usual_port = is_to_tls ? 443 : 80;
  const std::uint16_t implied_port = scheme.empty() ? listener_port : usual_port;
  const std::uint16_t chosen_port = port != 0 ? port : implied_port;
  return fmt::format("{}://{}{}{}", is_to_tls ? "https" : "http", host,
                     chosen_port == usual_port ? "" : fmt::format(":{}", chosen_port), target);
}

Result<> Filters::add(const Json::array_t& filters) {
  for (const Json& filter : filters) {
    const std::string& type = text_at(filter, "type");
    if (type == "RequestHeaderModifier") {
      TRY(add_header_edits(at(filter, "requestHeaderModifier"), request_headers));
    } else if (type == "ResponseHeaderModifier") {
      TRY(add_header_edits(at(filter, "responseHeaderModifier"), response_headers));
    } else if (type == "URLRewrite") {
      TRY(add_url_edits(at(filter, "urlRewrite"), *this));
    } else if (type == "RequestRedirect") {
      const Json& json = at(filter, "requestRedirect");
      TRY(add_url_edits(json, *this));
      redirect = {static_cast<int>(integer_at(json, "statusCode", 302)), text_at(json, "scheme"),
                  static_cast<std::uint16_t>(integer_at(json, "port"))};
    } else if (type == "ExtensionRef") {
      extension = text_at(filter, "extensionRef.kind");
    } else {
      return fail(Code::invalid, "Davit has no {} filter", shorten(type, 80));
    }
  }
  return {};
}

}  // namespace davit::gateway_api
