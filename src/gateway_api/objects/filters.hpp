// What the filters of a rule, and then of one of its back ends, do to a request and its response.
#pragma once

#include "base/json.hpp"
#include "http/header_edits.hpp"

namespace davit::gateway_api {

struct PathEdit {
  std::string replacement;
  // If not, the whole path is replaced.
  bool replaces_prefix = false;

  // `prefix` is the start of `path` that was matched, as in Match.
  [[nodiscard]] std::string apply(std::string_view path, std::string_view prefix) const;
};

struct Redirect {
  int status = 302;
  // Empty and zero for those of the request.
  std::string scheme;
  std::uint16_t port = 0;

  // The request came to `listener_port`. `target` is the new path, with the query.
  [[nodiscard]] std::string location(bool is_tls, std::uint16_t listener_port, std::string_view host,
                                     std::string_view target) const;
};

struct Filters {
  http::HeaderEdits request_headers;
  http::HeaderEdits response_headers;
  std::optional<Redirect> redirect;
  // These two are for the redirect, or else for the request that is forwarded. They are empty for no change.
  std::string host;
  std::optional<PathEdit> path;
  // The kind that an ExtensionRef names, of which Davit has none; empty if there is no such filter.
  std::string extension;

  // Takes in a list of filters that come after these.
  Result<> add(const Json::array_t& filters);
};

}  // namespace davit::gateway_api
