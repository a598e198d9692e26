#include "api/worker_spec.hpp"

namespace davit::api {
namespace {

Strings each_text_at(const Json::array_t& items, std::string_view field) {
  Strings texts;
  for (const Json& item : items) texts.push_back(text_at(item, field));
  return texts;
}

InitContainer read_init_container(const Json& given) {
  InitContainer container{.verbatim = given};
  for (const Json& mount : list_at(given, "volumeMounts")) {
    container.volume_mounts.push_back(
        {text_at(mount, "name"), text_at(mount, "mountPath"), text_at(mount, "subPath"), flag_at(mount, "readOnly")});
  }
  return container;
}

Volume read_volume(const Json& given) {
  const Json& files = at(given, given.contains("configMap") ? "configMap" : "secret");
  return {.name = text_at(given, "name"),
          .outlives_pod = given.contains("hostPath") || given.contains("persistentVolumeClaim"),
          .is_config_map_or_secret = !files.is_null(),
          .item_paths = each_text_at(list_at(files, "items"), "path"),
          .verbatim = given};
}

}  // namespace

ResourceRequirements ResourceRequirements::read(const Json& resources) {
  return {.requests = read_resource_list(at(resources, "requests")),
          .limits = read_resource_list(at(resources, "limits")),
          .claims = each_text_at(list_at(resources, "claims"), "name"),
          .verbatim = members_at(resources)};
}

WorkerSpec WorkerSpec::read(const Json& worker) {
  WorkerSpec spec{.image = text_at(worker, "image"),
                  .command = strings_at(worker, "command"),
                  .args = strings_at(worker, "args"),
                  .working_dir = text_at(worker, "workingDir"),
                  .port_name = text_at_or(worker, "modelInvocationPort.name", "http"),
                  .resources = ResourceRequirements::read(at(worker, "resources")),
                  .probes = members_at(worker, "probes")};
  for (const Json& variable : list_at(worker, "environmentVariables")) {
    spec.env.push_back({text_at(variable, "name"), text_at(variable, "value"), variable});
  }
  return spec;
}

Json VolumeMount::json() const {
  Json mount{{"name", name}, {"mountPath", mount_path}};
  set_unless_empty(mount, "subPath", sub_path);
  if (read_only) mount["readOnly"] = true;
  return mount;
}

KubernetesSpec KubernetesSpec::read(const Json& kubernetes) {
  KubernetesSpec spec{.tolerations = list_at(kubernetes, "tolerations"),
                      .pod_template_annotations = string_map_at(kubernetes, "podTemplateAnnotations"),
                      .scheduler_name = text_at(kubernetes, "schedulerName"),
                      .service_account_name = text_at(kubernetes, "serviceAccountName")};
  for (const Json& each : list_at(kubernetes, "initContainers")) {
    spec.init_containers.push_back(read_init_container(each));
  }
  for (const Json& each : list_at(kubernetes, "volumes")) spec.volumes.push_back(read_volume(each));
  return spec;
}

KvCacheSpec KvCacheSpec::read(const Json& kv_cache) {
  return {.enable_l1_cache = flag_at(kv_cache, "enableL1Cache", true),
          .enable_l2_cache = flag_at(kv_cache, "enableL2Cache"),
          .cache_config_file = text_at(kv_cache, "cacheConfigFile"),
          .l2_backend = lowercase(text_at(kv_cache, "l2CacheSpec.l2CacheBackend")),
          .l2_local_url = text_at(kv_cache, "l2CacheSpec.l2CacheLocalUrl")};
}

}  // namespace davit::api
