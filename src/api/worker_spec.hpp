// The parts of an InferenceEndpointConfig that describe its pods. Each `verbatim` is the part as it was written, to be
// copied into a pod with whatever Davit does not read.
#pragma once

#include <algorithm>
#include <vector>

#include "api/resources.hpp"

namespace davit::api {

struct EnvVar {
  std::string name;
  // Empty if it comes from elsewhere.
  std::string value;
  Json verbatim;
};

struct ResourceRequirements {
  ResourceList requests;
  ResourceList limits;
  Strings claims;
  Json verbatim;

  static ResourceRequirements read(const Json& resources);
};

struct WorkerSpec {
  std::string image;
  Strings command;
  Strings args;
  std::string working_dir;
  std::string port_name;
  std::vector<EnvVar> env;
  ResourceRequirements resources;
  // By their names in a container.
  Json probes;

  static WorkerSpec read(const Json& worker);
};

struct VolumeMount {
  std::string name;
  std::string mount_path;
  std::string sub_path;
  bool read_only = false;

  [[nodiscard]] Json json() const;
};

struct InitContainer {
  std::vector<VolumeMount> volume_mounts;
  Json verbatim;
};

struct Volume {
  std::string name;
  // A hostPath or a claim.
  bool outlives_pod = false;
  bool is_config_map_or_secret = false;
  // The files that one of those lists; empty if it holds every key.
  Strings item_paths;
  Json verbatim;
};

struct KubernetesSpec {
  std::vector<InitContainer> init_containers;
  std::vector<Volume> volumes;
  Json::array_t tolerations;
  StringMap pod_template_annotations;
  std::string scheduler_name;
  std::string service_account_name;

  static KubernetesSpec read(const Json& kubernetes);
};

struct KvCacheSpec {
  bool enable_l1_cache = true;
  bool enable_l2_cache = false;
  std::string cache_config_file;
  // In lower case.
  std::string l2_backend;
  std::string l2_local_url;

  static KvCacheSpec read(const Json& kv_cache);
};

// Null if there is none.
template <class Item>
const Item* find_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace davit::api
