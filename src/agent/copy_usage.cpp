#include "agent/copy_usage.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "api/pod_volumes.hpp"

namespace davit::agent {
namespace {

Result<bool> uses(const kube::Client& client, const Options& options, const std::string& ns, const api::PodVolumes& pod,
                  const ModelCopy& copy) {
  // Through a volume that shows the whole folder, as those that KServe makes do.
  const bool mounts_place = std::ranges::any_of(
      pod.sub_paths, [&](const std::string& path) { return path.starts_with(copy.model_subpath()); });
  for (const api::PodVolumes::Volume& volume : pod.volumes) {
    std::string path = fs::path(volume.host_path).lexically_normal();
    if (!volume.claim.empty()) {
      const Result<Json> claim = client.get(kube::volume_claims, {ns, volume.claim});
      if (failed_with(claim, Code::not_found)) continue;
      const std::string mounted = label_of(TRY(claim), api::copy_label);
      path = mounted.empty() ? options.root : api::volume_of(options.root, mounted);
    }
    if (path.starts_with(copy.volume().native())) return true;
    if (copy.is_public() && path.starts_with((options.root / copy.model_subpath()).native())) return true;
    if (copy.is_public() && path.starts_with(options.root.native()) && mounts_place) return true;
  }
  return false;
}

}  // namespace

Result<bool> is_in_use(const kube::Client& client, const Options& options, const ModelCopy& copy) {
  const std::string here = options.is_only_node ? "" : "spec.nodeName=" + options.node;
  for (const Json& pod : TRY(client.list(kube::pods, {.fields = here}))) {
    if (api::has_ended(api::Pod::read(pod))) continue;
    if (TRY(uses(client, options, namespace_of(pod), api::PodVolumes::read(pod), copy))) return true;
  }
  return false;
}

}  // namespace davit::agent
