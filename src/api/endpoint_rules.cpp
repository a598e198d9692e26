#include "api/endpoint_rules.hpp"

#include <algorithm>
#include <array>

#include "api/endpoint.hpp"
#include "api/kinds.hpp"
#include "api/validation.hpp"
#include "base/files.hpp"
#include "base/object.hpp"
#include "base/pattern.hpp"
#include "base/quantity.hpp"

namespace davit::api {
namespace {

class Rules {
 public:
  Rules(const Json& object, Problems& problems) : object_(object), problems_(problems) {}

  // The CRD repeats these in CEL, with the same opening words.
  void check_combinations() {
    const int placements =
        int{has("spec.instanceType")} + int{has("spec.instanceTypes")} + int{has("spec.nodeAffinity")};
    require(placements <= 1, "spec", "give only one of instanceType, instanceTypes and nodeAffinity; remove the rest");
    require(!has("spec.dnsConfig") || has("spec.tlsConfig.customCertificateConfig"), "spec.dnsConfig",
            "dnsConfig needs tlsConfig.customCertificateConfig, which names the domain; add it");
    check_source();
    for (const std::string path :
         {"spec.autoScalingSpec", "spec.intelligentRoutingSpec.autoScalingSpec",
          "spec.pdSpec.autoScalingSpec.prefillAutoScaling", "spec.pdSpec.autoScalingSpec.decodingAutoScaling"}) {
      const Json& scaling = at(object_, path);
      require(integer_at(scaling, "maxReplicaCount", 5) >= integer_at(scaling, "minReplicaCount", 1), path,
              "maxReplicaCount is below minReplicaCount; raise it");
    }
    const std::string l2 = "spec.kvCacheSpec.l2CacheSpec";
    require(!has(l2) || has(l2 + ".l2CacheBackend"), l2,
            "l2CacheSpec needs l2CacheBackend; add redis or tieredstorage");
    require(lowercase(text_at(object_, l2 + ".l2CacheBackend")) != "redis" || has(l2 + ".l2CacheLocalUrl"), l2,
            "the redis backend needs l2CacheLocalUrl; add it, as redis://HOST:PORT");
  }

  // A cluster would store these mistakes, and refuse only the Deployment or Service made from them.
  void check_children() {
    const std::string location = "spec.modelSourceConfig.modelLocation";
    require(std::ranges::count(split(text_at(object_, location), '/'), "..") == 0, location,
            "the location leaves its source; remove the \"..\"");
    const std::string mount_path = "spec.worker.modelVolumeMount.mountPath";
    require(text_at_or(object_, mount_path, "/").starts_with('/'), mount_path, "the path is relative; begin it with /");
    const std::string invocation = "spec.invocationEndpoint";
    require(matches_pattern(text_at(object_, invocation), "^[!-~]*$"), invocation,
            "a path cannot hold spaces or characters beyond ASCII; percent-encode them");
    check_resources("spec.worker.resources");
    check_roles();
    check_probes();
    check_pod_additions();
    if (const auto settings = read_pod_settings(object_); !settings) {
      problems_.push_back({"metadata.annotations", settings.error().text()});
    }
    if (const auto list = AdapterList::read(object_); !list.problem.empty()) {
      problems_.push_back({"metadata.annotations", list.problem});
    }
  }

 private:
  [[nodiscard]] bool has(const std::string& path) const { return !at(object_, path).is_null(); }

  void require(bool holds, std::string path, std::string message) {
    if (!holds) problems_.push_back({std::move(path), std::move(message)});
  }

  void check_source() {
    const std::string path = "spec.modelSourceConfig";
    const std::string& type = text_at(object_, path + ".modelSourceType");
    require(type != "huggingface" || has(path + ".huggingFaceModel"), path,
            "a huggingface source needs huggingFaceModel; add it, with a modelId");
    require(type != "s3" || has(path + ".s3Storage"), path,
            "an s3 source needs s3Storage; add it, with a bucketName and a region");
    require(type != "fsx" || has(path + ".fsxStorage"), path,
            "an fsx source needs fsxStorage; add it, with a fileSystemId");
    if (type != "kubernetesVolume") return;
    require(text_at(object_, path + ".modelLocation").empty(), path + ".modelLocation",
            "a kubernetesVolume source is mounted whole and takes no modelLocation; remove it");
    const std::string& volume = text_at(object_, "spec.worker.modelVolumeMount.name");
    require(volume.empty() || !find_item(list_at(object_, "spec.kubernetes.volumes"), "name", volume).is_null(), path,
            fmt::format("a kubernetesVolume source needs a volume named like worker.modelVolumeMount.name; add \"{}\" "
                        "to spec.kubernetes.volumes",
                        volume));
  }

  void check_roles() {
    for (const std::string role : {"spec.pdSpec.prefillSpec", "spec.pdSpec.decodingSpec"}) {
      check_resources(role + ".resources");
      for (const auto& [label, value] : string_map_at(object_, role + ".nodeSelector")) {
        require(is_qualified_name(label) && is_label_value(value), member_path(role + ".nodeSelector", label),
                "no node can have this label; use at most 63 letters, digits, '-', '_' and '.'");
      }
    }
    for (const std::string path :
         {"spec.pdSpec.topologySpec.availabilityZone", "spec.pdSpec.topologySpec.placementGroup"}) {
      require(is_label_value(text_at(object_, path)), path,
              "it is matched with a node's label; use at most 63 letters, digits, '-', '_' and '.'");
    }
  }

  void check_resources(const std::string& path) {
    const Json& resources = at(object_, path);
    for (const auto& [resource, request] : members_at(resources, "requests")) {
      const auto wanted = as_quantity(request);
      const auto limit = as_quantity(member(at(resources, "limits"), resource));
      require(!wanted || !limit || *wanted <= *limit, fmt::format("{}.requests.{}", path, resource),
              "the request is above its limit; lower it or raise the limit");
    }
    for (const std::string_view bound : {"requests", "limits"}) {
      for (const auto& [resource, amount] : members_at(resources, bound)) {
        require(as_quantity(amount).value_or(0) >= 0, fmt::format("{}.{}.{}", path, bound, resource),
                "the amount is negative; give 0 or more");
      }
    }
  }

  void check_probes() {
    constexpr std::array actions{"exec", "grpc", "httpGet", "tcpSocket"};
    for (const auto& [name, probe] : members_at(object_, "spec.worker.probes")) {
      const auto given =
          std::ranges::count_if(actions, [&, &p = probe](const char* action) { return p.contains(action); });
      require(given <= 1, "spec.worker.probes." + name,
              "a probe does one thing; keep one of exec, grpc, httpGet and tcpSocket");
    }
  }

  void check_pod_additions() {
    const Json& pod_fields = at(kind_called("Pod").schema, "properties.spec.properties");
    for (const std::string field : {"initContainers", "volumes"}) {
      const Json::array_t& items = list_at(object_, "spec.kubernetes." + field);
      const bool well_formed =
          std::ranges::none_of(items, [](const Json& item) { return text_at(item, "name").empty(); });
      if (well_formed) check(pod_fields[field], items, "spec.kubernetes." + field, problems_);
    }
    for (const std::string_view reserved : reserved_volumes) {
      const std::string message = fmt::format("Davit uses the volume name \"{}\" itself; choose another", reserved);
      require(find_item(list_at(object_, "spec.kubernetes.volumes"), "name", reserved).is_null(),
              "spec.kubernetes.volumes", message);
      require(text_at(object_, "spec.worker.modelVolumeMount.name") != reserved, "spec.worker.modelVolumeMount.name",
              message);
    }
  }

  const Json& object_;
  Problems& problems_;
};

}  // namespace

void check_endpoint(const Json& object, Problems& problems) {
  Rules rules(object, problems);
  rules.check_combinations();
  rules.check_children();
}

void check_endpoint_change(const Json& before, const Json& after, Problems& problems) {
  const std::string path = "spec.intelligentRoutingSpec.enabled";
  if (flag_at(before, path) == flag_at(after, path)) return;
  problems.push_back({path,
                      "intelligentRoutingSpec.enabled cannot change once the endpoint exists; create a second "
                      "endpoint with the same modelName, then delete this one"});
}

}  // namespace davit::api
