#include "api/validation.hpp"

#include <algorithm>

#include "api/autoscaling.hpp"
#include "api/endpoint_rules.hpp"
#include "api/instance_rules.hpp"
#include "api/pool.hpp"
#include "base/object.hpp"
#include "base/pattern.hpp"
#include "base/quantity.hpp"

namespace davit::api {
namespace {

constexpr std::string_view dns_label = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
constexpr std::string_view dns_name = R"(^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$)";
constexpr std::string_view label_value = R"(^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$)";
constexpr size_t max_name_length = 253;
constexpr size_t max_annotation_bytes = size_t{256} << 10;

bool is_dns_name(std::string_view text) { return text.size() <= max_name_length && matches_pattern(text, dns_name); }

void check_name(const Kind& kind, const Json& object, Problems& problems) {
  const std::string& name = name_of(object);
  const bool is_label = kind.name == "Namespace" || kind.name == "Service";
  if (name.empty()) {
    if (!at(object, "metadata").contains("name") || at(object, "metadata.name").is_string()) {
      problems.push_back({"metadata", "missing field \"name\"; add it, as a string"});
    }
  } else if (is_label ? !matches_pattern(name, dns_label) : !is_dns_name(name)) {
    problems.push_back({"metadata.name", fmt::format("\"{}\" cannot be a name; use at most {} lower-case letters, "
                                                     "digits and dashes, with no dash at either end",
                                                     shorten(name, 80), is_label ? 63 : max_name_length)});
  }
  if (const std::string& ns = namespace_of(object); !ns.empty() && !matches_pattern(ns, dns_label)) {
    problems.push_back({"metadata.namespace", "use at most 63 lower-case letters, digits and dashes"});
  }
}

void check_labels(const Json& object, Problems& problems) {
  for (const std::string_view path : {"metadata.labels", "metadata.annotations"}) {
    size_t bytes = 0;
    for (const auto& [key, value] : string_map_at(object, path)) {
      bytes += key.size() + value.size();
      if (!is_qualified_name(key)) {
        problems.push_back({member_path(path, key), "a key is [DOMAIN/]NAME; use letters, digits, '-', '_' and '.'"});
      } else if (path.ends_with("labels") && !matches_pattern(value, label_value)) {
        problems.push_back({member_path(path, key), "use at most 63 letters, digits, '-', '_' and '.' in a label"});
      }
    }
    if (bytes > max_annotation_bytes) {
      problems.push_back(
          {std::string(path), "these are too long; keep them under " + format_bytes(max_annotation_bytes)});
    }
  }
}

// The keys become file names when the object is mounted.
void check_data_keys(const Json& object, Problems& problems) {
  for (const std::string_view path : {"data", "binaryData", "stringData"}) {
    for (const auto& [key, value] : members_at(object, path)) {
      if (matches_pattern(key, R"(^[-\w.]{1,253}$)") && key != "." && !key.starts_with("..")) continue;
      problems.push_back({member_path(path, key), "use only letters, digits, '-', '_' and '.' in a key"});
    }
  }
}

void check_pod_spec(const Json& object, const std::string& path, Problems& problems) {
  const Json& spec = at(object, path);
  for (const std::string_view group : {"initContainers", "containers"}) {
    const Json::array_t& containers = list_at(spec, group);
    for (size_t i = 0; i < containers.size(); ++i) {
      const std::string where = fmt::format("{}.{}[{}]", path, group, i);
      for (const Json& mount : list_at(containers[i], "volumeMounts")) {
        if (!find_item(list_at(spec, "volumes"), "name", text_at(mount, "name")).is_null()) continue;
        problems.push_back({where + ".volumeMounts",
                            fmt::format("there is no volume \"{}\"; add it to volumes", text_at(mount, "name"))});
      }
      if (group == "initContainers" &&
          !find_item(list_at(spec, "containers"), "name", text_at(containers[i], "name")).is_null()) {
        problems.push_back({where + ".name", "another container has this name; choose a different one"});
      }
    }
  }
}

void check_deployment(const Json& object, Problems& problems) {
  check_pod_spec(object, "spec.template.spec", problems);
  const StringMap labels = string_map_at(object, "spec.template.metadata.labels");
  if (!std::ranges::includes(labels, string_map_at(object, "spec.selector.matchLabels"))) {
    problems.push_back({"spec.selector", "it does not select the template's labels; give the template the same ones"});
  }
}

}  // namespace

bool is_qualified_name(std::string_view text) {
  if (const auto [domain, name] = cut(text, '/'); text.contains('/')) {
    return is_dns_name(domain) && !name.empty() && matches_pattern(name, label_value);
  }
  return !text.empty() && matches_pattern(text, label_value);
}

bool is_label_value(std::string_view text) { return matches_pattern(text, label_value); }

Problems validate(const Kind& kind, const Json& object) {
  Problems problems;
  check(kind.schema, object, "", problems);
  check_name(kind, object, problems);
  check_labels(object, problems);
  if (kind.name == "InferenceEndpointConfig") check_endpoint(object, problems);
  if (kind.name == "VariantAutoscaling") check_variant(object, problems);
  if (kind.name == "InferencePool") check_pool(object, problems);
  if (kind.group == instance_group) check_instance_kind(kind, object, problems);
  if (kind.name == "Deployment") check_deployment(object, problems);
  if (kind.name == "Pod") check_pod_spec(object, "spec", problems);
  if (kind.name == "Secret" || kind.name == "ConfigMap") check_data_keys(object, problems);
  return problems;
}

Problems validate_change(const Kind& kind, const Json& before, const Json& after) {
  Problems problems;
  const auto fixed = [&](const std::string& path) {
    if (at(before, path) != at(after, path)) {
      problems.push_back({path, "this field is immutable; delete the object and create it again"});
    }
  };
  if (kind.name == "InferenceEndpointConfig") check_endpoint_change(before, after, problems);
  if (kind.group == instance_group) check_instance_kind_change(kind, before, after, problems);
  if (kind.name == "Deployment") fixed("spec.selector");
  if (kind.name.starts_with("LocalModel")) fixed("spec.sourceModelUri");
  if (kind.name == "Pod") fixed("spec");
  if (kind.name == "Secret") fixed("type");
  if (flag_at(before, "immutable")) std::ranges::for_each(Strings{"immutable", "data", "binaryData"}, fixed);
  return problems;
}

}  // namespace davit::api
