// An Instance, a person's GPU workspace, as typed values.
#pragma once

#include "api/object_meta.hpp"
#include "api/raw_object.hpp"

namespace davit::api {

// The workspace, or an item of additionalVolumes.
struct InstanceVolume {
  struct HostPath {
    std::string path;
    std::string type;

    bool operator==(const HostPath&) const = default;
  };

  std::string mount_path;
  std::string sub_path;
  bool read_only = false;
  // The object that it shows. Each is empty for a volume of another type.
  std::string claim;
  std::string config_map;
  std::string secret;
  std::string artifact;
  std::optional<HostPath> host_path;
  // As a pod's volume, without a name. It means nothing for an artifact.
  Json pod_source;
  // As it was written, for records and hashes.
  Json verbatim;

  static InstanceVolume read(const Json& volume);
};

struct InstancePort {
  std::int64_t port = 0;
  std::string protocol;
  std::optional<std::string> name;
};

// Zero is left out, as GPUStack's clients write it.
struct InstanceResources {
  double cpu = 0;
  double ram = 0;
  double local_storage = 0;
  std::optional<double> accelerators;
  std::int64_t slice_memory_percent = 0;
  std::int64_t slice_cores_percent = 0;
  std::string partition_profile;
};

struct Instance {
  struct Spec {
    std::string type;
    std::string node_name;
    bool stop = false;
    bool privileged = false;
    std::string image;
    std::string image_pull_policy;
    Strings command;
    // As a container has them.
    Json::array_t env;
    std::vector<InstancePort> ports;
    InstanceResources resources;
    // The names of Secrets; empty if there is none.
    std::string image_pull_secret;
    std::string ssh_public_key;
    InstanceVolume workspace;
    std::vector<InstanceVolume> additional_volumes;
  };

  struct Status {
    std::string phase;
    std::string phase_message;
    std::string node_name;
    Strings access_addresses;
  };

  ObjectMeta metadata;
  Spec spec;
  Status status;
  // The first of the rules that it breaks; empty if none.
  std::string problem;
  RawObject stored;

  static Instance read(const Json& object);

  // The ModelArtifacts that it mounts.
  [[nodiscard]] std::vector<ObjectKey> artifacts() const;
};

}  // namespace davit::api
