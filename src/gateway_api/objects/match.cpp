#include "gateway_api/objects/match.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "http/message.hpp"

namespace davit::gateway_api {
namespace {

// Any tenant can write a pattern, and every gateway holds it.
constexpr std::int64_t max_pattern_memory = std::int64_t{256} << 10;

Result<ValueMatch> read_value_match(const Json& json, std::string name) {
  ValueMatch match{std::move(name), text_at(json, "value")};
  if (text_at(json, "type") != "RegularExpression") return match;
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(max_pattern_memory);
  match.pattern = std::make_shared<RE2>(match.value, options);
  if (match.pattern->ok()) return match;
  return fail(Code::invalid, "\"{}\" is not an RE2 expression: {}", shorten(match.value, 80),
              shorten(match.pattern->error(), 80));
}

}  // namespace

bool ValueMatch::accepts(std::string_view text) const {
  return pattern ? RE2::FullMatch({text.data(), text.size()}, *pattern) : text == value;
}

Result<Match> Match::read(const Json& json) {
  Match match{.path = TRY(read_value_match(at(json, "path"), "")), .method = text_at(json, "method")};
  if (match.path.pattern) {
    match.path_type = PathType::pattern;
  } else if (text_at(json, "path.type") == "Exact") {
    match.path_type = PathType::exact;
  } else {
    match.path.value.resize(without_final_slash(match.path.value).size());
  }
  for (const Json& header : list_at(json, "headers")) {
    const std::string name = lowercase(text_at(header, "name"));
    if (std::ranges::count(match.headers, name, &ValueMatch::name) > 0) continue;
    match.headers.push_back(TRY(read_value_match(header, name)));
  }
  for (const Json& parameter : list_at(json, "queryParams")) {
    match.parameters.push_back(TRY(read_value_match(parameter, text_at(parameter, "name"))));
  }
  return match;
}

bool Match::accepts(const http::Head& head) const {
  const auto has_header = [&](const ValueMatch& header) {
    const std::string_view value = head.value(header.name);
    return !value.empty() && header.accepts(value);
  };
  const auto has_parameter = [&](const ValueMatch& parameter) {
    const std::optional<std::string> value = http::find_parameter(head.target, parameter.name);
    return value && parameter.accepts(*value);
  };
  return (method.empty() || method == head.method) && std::ranges::all_of(headers, has_header) &&
         std::ranges::all_of(parameters, has_parameter);
}

}  // namespace davit::gateway_api
