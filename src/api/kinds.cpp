#include "api/kinds.hpp"

#include <algorithm>

#include "base/yaml.hpp"

namespace davit::api {
namespace {

constexpr const char* definitions =
#include "kinds.inc"
    ;

constexpr const char* alternative_definition =
#include "alternative_kinds.inc"
    ;

constexpr const char* common_fields = R"(
apiVersion: &text {type: string}
kind: *text
metadata:
  type: object
  properties:
    {name: *text, generateName: *text, namespace: *text, uid: *text, resourceVersion: *text, selfLink: *text,
     generation: {type: integer}, creationTimestamp: *text, deletionTimestamp: *text,
     deletionGracePeriodSeconds: {type: integer},
     labels: &map {type: object, additionalProperties: *text}, annotations: *map,
     finalizers: {type: array, x-kubernetes-list-type: set, items: *text},
     managedFields: {type: array, items: &open {type: object, x-kubernetes-preserve-unknown-fields: true}},
     ownerReferences: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [uid],
                       items: {<<: *open, required: [apiVersion, kind, name, uid]}}}
)";

Kind read_kind(Json definition, bool custom, const Json& common) {
  Json& stored = definition["versions"].front();
  Kind kind{.group = text_at(definition, "group"),
            .name = text_at(definition, "names.kind"),
            .plural = text_at(definition, "names.plural"),
            .short_names = strings_at(definition, "names.shortNames"),
            .namespaced = text_at(definition, "scope") != "Cluster",
            .custom = custom,
            .has_status = at(stored, "subresources.status").is_object(),
            .has_scale = at(stored, "subresources.scale").is_object(),
            .schema = std::move(place_at(stored, "schema.openAPIV3Schema"))};
  kind.schema["properties"].update(common);
  for (const Json& version : list_at(definition, "versions")) kind.versions.push_back(text_at(version, "name"));
  for (const Json& column : list_at(stored, "additionalPrinterColumns")) {
    kind.columns.push_back({.name = text_at(column, "name"),
                            .type = text_at(column, "type"),
                            .path = std::string(cut(text_at(column, "jsonPath"), '.').second),
                            .wide = integer_at(column, "priority") > 0});
  }
  return kind;
}

std::vector<Kind> read_kinds() {
  const Json common = yaml::parse(common_fields, "common fields").value().front().value;
  std::vector<yaml::Document> documents = yaml::parse(definitions, "embedded kinds").value();
  std::vector<Kind> kinds;
  for (yaml::Document& document : documents) {
    if (document.value.is_object()) {
      kinds.push_back(read_kind(std::move(document.value["spec"]), true, common));
    } else {
      for (Json& builtin : document.value) kinds.push_back(read_kind(std::move(builtin), false, common));
    }
  }
  // llm-d has taken two kinds into its own group unchanged.
  for (size_t i = 0, count = kinds.size(); i < count; ++i) {
    if (kinds[i].name != "InferenceObjective" && kinds[i].name != "InferenceModelRewrite") continue;
    Kind moved = kinds[i];
    moved.group = "llm-d.ai";
    kinds.push_back(std::move(moved));
  }
  return kinds;
}

}  // namespace

std::string Kind::api_version(std::string_view version) const {
  return group.empty() ? std::string(version) : fmt::format("{}/{}", group, version);
}

bool Kind::serves(std::string_view wanted_api_version) const {
  return std::ranges::any_of(versions, [&](const auto& version) { return api_version(version) == wanted_api_version; });
}

const std::vector<Kind>& all_kinds() {
  // Never destroyed: freeing the schemas would only delay a command's exit.
  static const auto* const kinds = new std::vector<Kind>(read_kinds());
  return *kinds;
}

std::vector<Json> custom_resource_definitions() {
  std::vector<yaml::Document> documents = yaml::parse(definitions, "embedded kinds").value();
  std::vector<Json> crds;
  for (yaml::Document& document : documents) {
    if (document.value.is_object()) crds.push_back(std::move(document.value));
  }
  return crds;
}

Json alternative_pool_definition() {
  return yaml::parse(alternative_definition, "embedded kinds").value().front().value;
}

const Kind& kind_called(std::string_view name) { return *std::ranges::find(all_kinds(), name, &Kind::name); }

const Kind* find_kind(std::string_view api_version, std::string_view name) {
  for (const Kind& kind : all_kinds()) {
    if (kind.name == name && kind.serves(api_version)) return &kind;
  }
  return nullptr;
}

Result<std::vector<const Kind*>> parse_kind(std::string_view word) {
  const std::string wanted = lowercase(cut(word, '.').first);
  std::vector<const Kind*> kinds;
  Strings plurals;
  for (const Kind& kind : all_kinds()) {
    if (wanted == kind.plural || wanted == lowercase(kind.name) || wanted == lowercase(kind.name) + 's' ||
        std::ranges::count(kind.short_names, wanted) > 0) {
      kinds.push_back(&kind);
    }
    if (std::ranges::count(plurals, kind.plural) == 0) plurals.push_back(kind.plural);
  }
  const auto named = std::ranges::find_if(kinds, [&](const Kind* kind) { return word.ends_with('.' + kind->group); });
  if (named != kinds.end()) return std::vector{*named};
  if (!kinds.empty()) return kinds;
  const std::string guess = did_you_mean(wanted, plurals);
  return fail(Code::invalid, "unknown kind \"{}\"", word)
      .next_step("{}", guess.empty() ? "use one of " + join(plurals, ", ") : guess);
}

}  // namespace davit::api
