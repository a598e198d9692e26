#include "api/instance_rules.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/files.hpp"
#include "base/object.hpp"
#include "base/pattern.hpp"

namespace davit::api {
namespace {

const std::map<std::string_view, Strings> immutable_fields{
    {"Instance",
     {"type", "image", "imagePullPolicy", "command", "privileged", "ports", "env", "resources", "volumeMount",
      "imagePullSecret", "volume", "sshPublicKey"}},
    {"InstanceType",
     {"acceleratable", "acceleratorGroup", "generalGroup", "os", "arch", "unitResources", "localStorage"}},
    {"InstancePersistentVolume", {"type", "capacity", "accessMode"}},
    {"InstancePersistentVolumeType",
     {"nfs.server", "nfs.share", "nfs.subDirectory", "s3.bucket", "s3.prefix", "s3.mounter", "s3.mountOptions"}},
    {"ModelArtifact", {"source"}}};

void require(bool holds, const std::string& path, std::string message, Problems& problems) {
  if (!holds) problems.push_back({path, std::move(message)});
}

void require_one_of(const Json& holder, const std::string& path, Strings fields, Problems& problems) {
  const auto given = std::ranges::count_if(fields, [&](const std::string& field) { return holder.contains(field); });
  const std::string last = fields.back();
  fields.pop_back();
  require(given == 1 || holder.is_null(), path, fmt::format("give exactly one of {} and {}", join(fields, ", "), last),
          problems);
}

bool is_canonical(const std::string& path) {
  return path.starts_with('/') && !matches_pattern(path, R"(/\.{0,2}/|/\.{1,2}$|./$)");
}

void check_mounts(const Json& spec, Problems& problems) {
  std::set<std::string> taken;
  const auto take = [&](const std::string& place, const std::string& path) {
    require(is_canonical(place), path, "write an absolute path with no . or .. in it", problems);
    require(!(place + '/').starts_with("/.davit/"), path, "Davit uses /.davit itself; choose another path", problems);
    require(taken.insert(place).second, path, fmt::format("{} is mounted twice; choose another path", place), problems);
  };
  take(text_at_or(spec, "volumeMount", "/workspace"), "spec.volumeMount");
  for (size_t i = 0; const Json& volume : list_at(spec, "additionalVolumes")) {
    const std::string path = fmt::format("spec.additionalVolumes[{}]", i++);
    take(text_at(volume, "mountPath"), path + ".mountPath");
    require_one_of(volume, path, {"persistent", "configMap", "secret", "hostPath", "model"}, problems);
    const std::string& inner = text_at(volume, "subPath");
    require(inner.empty() || stays_inside(inner), path + ".subPath", "subPath must be relative and free of ..",
            problems);
    require(inner.empty() || !volume.contains("model"), path + ".subPath", "a model takes no subPath; remove it",
            problems);
    require(is_canonical(text_at_or(volume, "hostPath.path", "/")), path + ".hostPath.path",
            "write an absolute path with no . or .. in it", problems);
  }
}

void check_resources(const Json& resources, Problems& problems) {
  for (const std::string field : {"cpu", "ram", "localStorage", "accelerator"}) {
    require(as_quantity(at(resources, field)).value_or(0) >= 0, "spec.resources." + field,
            "the amount is negative; give 0 or more", problems);
  }
  const double cards = as_quantity(at(resources, "accelerator")).value_or(1);
  require(cards == std::floor(cards), "spec.resources.accelerator",
          "give a whole number; for part of a card, set acceleratorSlicedMemoryPercentage", problems);
  const bool is_sliced = integer_at(resources, "acceleratorSlicedMemoryPercentage") +
                             integer_at(resources, "acceleratorSlicedCoresPercentage") >
                         0;
  require(!is_sliced || text_at(resources, "acceleratorPartitionedProfile").empty(), "spec.resources",
          "acceleratorPartitionedProfile cannot go with a slice's percentages; remove one or the other", problems);
}

void check_instance(const Json& object, Problems& problems) {
  const Json& spec = at(object, "spec");
  require_one_of(at(spec, "volume"), "spec.volume", {"ephemeral", "persistent"}, problems);
  require(as_quantity(at(spec, "volume.ephemeral.capacity")).value_or(1) > 0, "spec.volume.ephemeral.capacity",
          "give more than 0", problems);
  check_mounts(spec, problems);
  check_resources(at(spec, "resources"), problems);
}

}  // namespace

void check_instance_kind(const Kind& kind, const Json& object, Problems& problems) {
  const Json& spec = at(object, "spec");
  if (kind.name == "Instance") check_instance(object, problems);
  if (kind.name == "InstanceType") {
    require(!flag_at(spec, "acceleratable") || spec.contains("acceleratorGroup"), "spec",
            "an acceleratable type needs acceleratorGroup; add one such as nvidia-a10g", problems);
  }
  if (kind.name == "InstanceImagePullSecret") {
    const bool has_password = spec.contains("password");
    require(spec.contains("registry") == has_password && spec.contains("username") == has_password, "spec",
            "give registry, username and password together", problems);
  }
  if (kind.name == "InstancePersistentVolumeType") require_one_of(spec, "spec", {"nfs", "s3"}, problems);
  if (kind.name == "ModelArtifact") {
    require_one_of(at(spec, "source"), "spec.source", {"huggingFace", "persistentVolumeClaim"}, problems);
    const std::string path = "spec.source.persistentVolumeClaim.path";
    require(stays_inside(text_at_or(object, path, "a")), path, "it must be relative and free of ..", problems);
  }
}

std::string first_instance_problem(std::string_view kind, const Json& object) {
  Problems problems;
  check_instance_kind(kind_called(kind), object, problems);
  return problems.empty() ? "" : problems.front().text();
}

void check_instance_kind_change(const Kind& kind, const Json& before, const Json& after, Problems& problems) {
  const auto is_same = [&](const std::string& field) {
    return at(at(before, "spec"), field) == at(at(after, "spec"), field);
  };
  const auto fields = immutable_fields.find(kind.name);
  for (const std::string& field : fields == immutable_fields.end() ? Strings() : fields->second) {
    require(is_same(field), "spec." + field, field + " is immutable; delete the object and create it again", problems);
  }
  for (const std::string field : {"nodeName", "additionalVolumes"}) {
    require(is_same(field) || flag_at(before, "spec.stop"), "spec." + field,
            field + " can change only while the Instance is stopped", problems);
  }
}

}  // namespace davit::api
