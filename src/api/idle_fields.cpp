#include "api/idle_fields.hpp"

namespace davit::api {
namespace {

class Survey {
 public:
  explicit Survey(const Json& object) : object_(object) {}

  // Those of the fields below `parent` that are given.
  void add(std::string_view parent, std::initializer_list<std::string_view> fields, std::string_view reason) {
    for (const std::string_view field : fields) {
      std::string path = fmt::format("{}.{}", parent, field);
      if (!at(object_, path).empty()) found_.push_back({std::move(path), std::string(reason)});
    }
  }

  void add_pool() {
    add("spec", {"endpointPickerRef.failureMode", "extensionRef.failureMode"},
        "only another gateway acts on it, since Davit's own asks no picker");
    if (text_at_or(object_, "spec.appProtocol", "http") != "http") {
      add("spec", {"appProtocol"}, "only another gateway acts on it, since Davit's own speaks HTTP/1.1");
    }
  }

  void add_storage_container() {
    if (text_at(object_, "spec.workloadType") != "localModelDownloadJob") {
      return add("spec", {"container", "supportedUriFormats"}, "only the workloadType localModelDownloadJob is used");
    }
    for (const auto& [name, value] : members_at(object_, "spec.container")) {
      if (name != "env" && name != "name") {
        add("spec.container", {name}, "agents fetch the files, and take only its env");
      }
    }
  }

  void add_pod_on_one_machine(std::string_view spec) {
    add(spec,
        {"affinity", "nodeName", "nodeSelector", "priorityClassName", "schedulerName", "tolerations",
         "topologySpreadConstraints"},
        "one machine has no nodes to choose from");
    add(spec,
        {"dnsConfig", "hostAliases", "hostIPC", "hostNetwork", "hostPID", "resourceClaims", "runtimeClassName",
         "securityContext", "serviceAccountName"},
        "it needs a cluster");
  }

  std::vector<IdleField> take() && { return std::move(found_); }

 private:
  const Json& object_;
  std::vector<IdleField> found_;
};

}  // namespace

std::vector<IdleField> idle_fields_of(const Kind& kind, const Json& object, bool has_nodes) {
  Survey survey(object);
  if (kind.name == "InferencePool") survey.add_pool();
  if (kind.name == "ClusterStorageContainer") survey.add_storage_container();
  if (kind.name == "InstanceType" && text_at(object, "spec.generalGroup") != "generic") {
    survey.add("spec", {"generalGroup"}, "Davit does not tell CPUs apart");
  }
  if (has_nodes) return std::move(survey).take();
  if (kind.name == "Pod") survey.add_pod_on_one_machine("spec");
  if (kind.name == "Deployment") survey.add_pod_on_one_machine("spec.template.spec");
  if (kind.name == "LocalModelNodeGroup") {
    survey.add("spec", {"persistentVolumeSpec", "persistentVolumeClaimSpec"}, "the data folder holds the copies");
  }
  return std::move(survey).take();
}

}  // namespace davit::api
