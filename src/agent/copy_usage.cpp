#include "agent/copy_usage.hpp"

#include "api/pod.hpp"

namespace davit::agent {
namespace {

// Through a volume that shows the whole folder, as those that KServe makes do.
bool mounts_place(const Json& pod, const std::string& place) {
  for (const char* group : {"spec.initContainers", "spec.containers"}) {
    for (const Json& container : list_at(pod, group)) {
      for (const Json& mount : list_at(container, "volumeMounts")) {
        if (text_at(mount, "subPath").starts_with(place)) return true;
      }
    }
  }
  return false;
}

Result<bool> uses(const kube::Client& client, const Options& options, const Json& pod, const ModelCopy& copy) {
  for (const Json& volume : list_at(pod, "spec.volumes")) {
    std::string path = fs::path(text_at(volume, "hostPath.path")).lexically_normal();
    if (const std::string& name = text_at(volume, "persistentVolumeClaim.claimName"); !name.empty()) {
      const Result<Json> claim = client.get(kube::volume_claims, {namespace_of(pod), name});
      if (failed_with(claim, Code::not_found)) continue;
      const std::string mounted = label_of(TRY(claim), api::copy_label);
      path = mounted.empty() ? options.root : api::volume_of(options.root, mounted);
    }
    if (path.starts_with(copy.volume().native())) return true;
    if (copy.is_public() && path.starts_with((options.root / copy.place()).native())) return true;
    if (copy.is_public() && path.starts_with(options.root.native()) && mounts_place(pod, copy.place())) return true;
  }
  return false;
}

}  // namespace

Result<bool> is_in_use(const kube::Client& client, const Options& options, const ModelCopy& copy) {
  const std::string here = options.is_only_node ? "" : "spec.nodeName=" + options.node;
  for (const Json& pod : TRY(client.list(kube::pods, {.fields = here}))) {
    if (!api::has_ended(pod) && TRY(uses(client, options, pod, copy))) return true;
  }
  return false;
}

}  // namespace davit::agent
