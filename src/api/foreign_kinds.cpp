#include "api/foreign_kinds.hpp"

#include <algorithm>
#include <array>

#include "api/kinds.hpp"

namespace davit::api {
namespace {

// Davit has only part of some groups. These are the rest, with spaces between.
constexpr auto neighbours = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"", "Binding Endpoints LimitRange Node PersistentVolume PodTemplate ReplicationController ResourceQuota"},
    {"apps", "ControllerRevision DaemonSet ReplicaSet StatefulSet"},
    {"inference.networking.x-k8s.io", "EndpointPickerConfig InferencePoolImport"},
    {"inference.sagemaker.aws.amazon.com", "JumpStartModel SageMakerEndpointRegistration"},
    {"llm-d.ai", "EndpointPickerConfig"},
    {"serving.kserve.io",
     "ClusterServingRuntime InferenceGraph InferenceService LLMInferenceService LLMInferenceServiceConfig "
     "ServingRuntime TrainedModel"},
    {"worker.gpustack.ai", "Devices ModelDeployment"},
});

std::string_view group_of(std::string_view api_version) {
  return api_version.contains('/') ? cut(api_version, '/').first : "";
}

bool is_neighbour(std::string_view group, std::string_view name) {
  return std::ranges::any_of(neighbours, [&](const auto& entry) {
    return entry.first == group && std::ranges::count(split(entry.second, ' '), name) > 0;
  });
}

bool is_own_group(std::string_view group) { return std::ranges::count(all_kinds(), group, &Kind::group) > 0; }

// Knative has a Service, and many projects an Instance. No other has these.
bool has_unique_name(const Kind& kind) {
  return kind.name.starts_with("Inference") || kind.name.contains("LocalModel");
}

// Whether whoever wrote `group` is likely to have meant the kind's. A project's own group always has a dot.
bool may_mean(std::string_view group, const Kind& kind) {
  return !did_you_mean(group, {kind.group}).empty() || (!kind.custom && !group.contains('.'));
}

}  // namespace

std::optional<Problem> find_mistake_in_kind(const Json& object) {
  const std::string& name = text_at(object, "kind");
  const std::string& api_version = text_at(object, "apiVersion");
  if (!object.is_object()) {
    return Problem{"", "expected an object with apiVersion, kind and metadata; is this a manifest?"};
  }
  if (name.empty()) return Problem{"", "missing field \"kind\"; add it, such as kind: InferenceEndpointConfig"};
  const std::string_view group = group_of(api_version);
  if (!api_version.empty() && is_neighbour(group, name)) return std::nullopt;

  Strings names;
  Strings names_in_near_groups;
  for (const Kind& kind : all_kinds()) {
    if (kind.name == name && (is_own_group(group) || may_mean(group, kind) || has_unique_name(kind))) {
      return Problem{"apiVersion",
                     fmt::format("{} has no version \"{}\"; use {}", name, api_version, kind.api_version())};
    }
    if (std::ranges::count(names, kind.name) == 0) names.push_back(kind.name);
    if (kind.custom && may_mean(group, kind)) names_in_near_groups.push_back(kind.name);
  }
  if (!is_own_group(group) && did_you_mean(name, names_in_near_groups).empty()) return std::nullopt;
  const std::string guess = did_you_mean(name, names);
  return Problem{
      "kind", fmt::format("unknown kind \"{}\"; {}", name, guess.empty() ? "Davit knows " + join(names, ", ") : guess)};
}

}  // namespace davit::api
