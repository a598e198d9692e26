#include "api/scale.hpp"

#include <array>

namespace davit::api {
namespace {

constexpr std::array template_paths{"spec.template", "spec.leaderWorkerTemplate.leaderTemplate",
                                    "spec.leaderWorkerTemplate.workerTemplate"};
constexpr std::array accelerator_labels{"nvidia.com/gpu.product", "amd.com/gpu.product-name",
                                        "cloud.google.com/gke-accelerator"};

std::string required_accelerator(const Json& object) {
  for (const char* path : template_paths) {
    const Json& pod = at(at(object, path), "spec");
    for (const char* label : accelerator_labels) {
      if (const std::string& chosen = text_at(member(at(pod, "nodeSelector"), label)); !chosen.empty()) return chosen;
      for (const Json& term :
           list_at(pod, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")) {
        const Json& required = find_item(list_at(term, "matchExpressions"), "key", label);
        if (const Strings values = strings_at(required, "values");
            text_at(required, "operator") == "In" && !values.empty()) {
          return values.front();
        }
      }
    }
  }
  return {};
}

}  // namespace

Scale Scale::read(const Json& scale) {
  return {static_cast<int>(integer_at(scale, "spec.replicas")), text_at(scale, "status.selector")};
}

TemplateSummary TemplateSummary::read(const Json& object) {
  TemplateSummary summary{.accelerator = required_accelerator(object)};
  for (const char* path : template_paths) {
    if (summary.pod_labels.is_null()) summary.pod_labels = at(at(object, path), "metadata.labels");
  }
  return summary;
}

}  // namespace davit::api
