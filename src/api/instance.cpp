#include "api/instance.hpp"

#include "api/instance_rules.hpp"

namespace davit::api {
namespace {

Json pod_source_of(const Json& volume) {
  if (volume.contains("ephemeral")) return {{"emptyDir", {{"sizeLimit", at(volume, "ephemeral.capacity")}}}};
  if (volume.contains("persistent")) return {{"persistentVolumeClaim", {{"claimName", at(volume, "persistent.name")}}}};
  if (volume.contains("secret")) return {{"secret", {{"secretName", at(volume, "secret.name")}}}};
  const char* kind = volume.contains("configMap") ? "configMap" : "hostPath";
  return {{kind, at(volume, kind)}};
}

InstancePort read_instance_port(const Json& given) {
  InstancePort port{.port = integer_at(given, "port"), .protocol = text_at(given, "protocol")};
  if (given.contains("name")) port.name = text_at(given, "name");
  return port;
}

InstanceResources read_instance_resources(const Json& resources) {
  return {.cpu = as_quantity(at(resources, "cpu")).value_or(0),
          .ram = as_quantity(at(resources, "ram")).value_or(0),
          .local_storage = as_quantity(at(resources, "localStorage")).value_or(0),
          .accelerators = as_quantity(at(resources, "accelerator")),
          .slice_memory_percent = integer_at(resources, "acceleratorSlicedMemoryPercentage"),
          .slice_cores_percent = integer_at(resources, "acceleratorSlicedCoresPercentage"),
          .partition_profile = text_at(resources, "acceleratorPartitionedProfile")};
}

Instance::Spec read_instance_spec(const Json& given) {
  Instance::Spec spec{.type = text_at(given, "type"),
                      .node_name = text_at(given, "nodeName"),
                      .stop = flag_at(given, "stop"),
                      .privileged = flag_at(given, "privileged"),
                      .image = text_at(given, "image"),
                      .image_pull_policy = text_at(given, "imagePullPolicy"),
                      .command = strings_at(given, "command"),
                      .env = list_at(given, "env"),
                      .resources = read_instance_resources(at(given, "resources")),
                      .image_pull_secret = text_at(given, "imagePullSecret.name"),
                      .ssh_public_key = text_at(given, "sshPublicKey.name"),
                      .workspace = InstanceVolume::read(at(given, "volume"))};
  spec.workspace.mount_path = text_at(given, "volumeMount");
  for (const Json& port : list_at(given, "ports")) spec.ports.push_back(read_instance_port(port));
  for (const Json& volume : list_at(given, "additionalVolumes")) {
    spec.additional_volumes.push_back(InstanceVolume::read(volume));
  }
  return spec;
}

}  // namespace

InstanceVolume InstanceVolume::read(const Json& volume) {
  const HostPath host_path{text_at(volume, "hostPath.path"), text_at(volume, "hostPath.type")};
  return {.mount_path = text_at(volume, "mountPath"),
          .sub_path = text_at(volume, "subPath"),
          .read_only = flag_at(volume, "readOnly"),
          .claim = text_at(volume, "persistent.name"),
          .config_map = text_at(volume, "configMap.name"),
          .secret = text_at(volume, "secret.name"),
          .artifact = text_at(volume, "model.artifactRef.name"),
          .host_path = volume.contains("hostPath") ? std::optional(host_path) : std::nullopt,
          .pod_source = pod_source_of(volume),
          .verbatim = volume};
}

Instance Instance::read(const Json& object) {
  return {.metadata = ObjectMeta::read(object),
          .spec = read_instance_spec(at(object, "spec")),
          .status = {.phase = text_at(object, "status.phase"),
                     .phase_message = text_at(object, "status.phaseMessage"),
                     .node_name = text_at(object, "status.nodeName"),
                     .access_addresses = strings_at(object, "status.accessAddresses")},
          .problem = first_instance_problem("Instance", object),
          .stored = RawObject::read(object)};
}

std::vector<ObjectKey> Instance::artifacts() const {
  std::vector<ObjectKey> keys;
  for (const InstanceVolume& volume : spec.additional_volumes) {
    if (!volume.artifact.empty()) keys.push_back({metadata.key.ns, volume.artifact});
  }
  return keys;
}

}  // namespace davit::api
