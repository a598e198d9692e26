// The kinds of object that Davit knows, read from the definitions embedded in the binary.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace davit::api {

struct Column {
  std::string name;
  std::string type;
  // Dotted. Empty when the cell is computed.
  std::string path;
  // Shown only with `-o wide`.
  bool wide = false;
};

struct Kind {
  std::string group;
  // The first is the one stored. All share one schema.
  Strings versions;
  std::string name;
  std::string plural;
  Strings short_names;
  bool namespaced = true;
  // Defined by a CRD, and not by Kubernetes itself.
  bool custom = false;
  bool has_status = false;
  bool has_scale = false;
  std::vector<Column> columns;
  // OpenAPI, for the whole object with its metadata.
  Json schema;

  // "deployments.apps"
  [[nodiscard]] std::string qualified_name() const { return group.empty() ? plural : plural + '.' + group; }
  [[nodiscard]] std::string api_version() const { return api_version(versions.front()); }
  [[nodiscard]] std::string api_version(std::string_view version) const;
  [[nodiscard]] bool serves(std::string_view wanted_api_version) const;
};

const std::vector<Kind>& all_kinds();
// The CRDs of the custom kinds, as a cluster takes them.
std::vector<Json> custom_resource_definitions();
// One that takes the place of llmserverpools, under the other plural of the experimental InferencePool.
Json alternative_pool_definition();
// For a kind that is known to exist, such as "Pod".
const Kind& kind_called(std::string_view name);
// Null if there is none.
const Kind* find_kind(std::string_view api_version, std::string_view name);
// What a person means by "pods", "Deployment", "iec" or "deployments.apps". Without a group, a word may mean several.
Result<std::vector<const Kind*>> parse_kind(std::string_view word);

}  // namespace davit::api
