// What a request must have for a rule of an HTTPRoute to apply to it.
#pragma once

#include <memory>

#include "base/json.hpp"
#include "http/parser.hpp"

namespace re2 {
class RE2;
}

namespace davit::gateway_api {

struct ValueMatch {
  // Of the header, in lower case, or of the query parameter.
  std::string name;
  std::string value;
  // Null if the value must be equal.
  std::shared_ptr<const re2::RE2> pattern;

  [[nodiscard]] bool accepts(std::string_view text) const;
};

struct Match {
  enum class PathType : std::uint8_t { exact, pattern, prefix };

  PathType path_type = PathType::prefix;
  // A prefix has no slash at its end, so that of all paths is empty.
  ValueMatch path;
  // Empty for any.
  std::string method;
  std::vector<ValueMatch> headers;
  std::vector<ValueMatch> parameters;

  static Result<Match> read(const Json& json);

  // For all but the path. Of a header or a parameter that is repeated, the first counts.
  [[nodiscard]] bool accepts(const http::Head& head) const;
  // Among matches of one path, the greater comes first.
  [[nodiscard]] auto specificity() const { return std::tuple(!method.empty(), headers.size(), parameters.size()); }
};

inline std::string_view without_final_slash(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

}  // namespace davit::gateway_api
