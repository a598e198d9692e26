#include "cli/support/apply_manifests.hpp"

#include <algorithm>
#include <set>

#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

constexpr std::string_view field_manager = "davit-apply";

// Namespaces first, then what pods may refer to.
int rank_of(const api::Manifest& manifest) {
  if (!manifest.kind->namespaced) return 0;
  return manifest.kind->name == "Secret" || manifest.kind->name == "ConfigMap" ||
                 manifest.kind->name == "PersistentVolumeClaim"
             ? 1
             : 2;
}

Json without_server_fields(Json object) {
  for (const char* field : {"managedFields", "resourceVersion"}) place_at(object, "metadata").erase(field);
  object.erase("status");
  return object;
}

// What happened, in a word.
Result<std::string_view> apply_one(const kube::Client& client, const api::Manifest& manifest, bool dry_run) {
  kube::Resource resource = resource_of(client, *manifest.kind);
  resource.api_version = text_at(manifest.object, "apiVersion");
  const Result<Json> before = client.get(resource, key_of(manifest.object));
  if (!before && before.error().code != Code::not_found) return fail(before.error());
  const Result<Json> after = client.apply(resource, manifest.object, field_manager, {}, dry_run);
  if (failed_with(after, Code::not_found)) {
    const bool lacks_namespace = after.error().message.starts_with("namespaces ");
    return fail(after.error())
        .within(manifest.origin)
        .next_step("{}", lacks_namespace ? "add --create-namespace" : "install Davit's CRDs");
  }
  if (!after) return fail(after.error()).within(manifest.origin);
  if (!before) return "created";
  return without_server_fields(*before) == without_server_fields(*after) ? "unchanged" : "configured";
}

// Those among the manifests, with any that `create_namespaces` adds to them.
Result<std::set<std::string>> find_new_namespaces(const kube::Client& client, std::vector<api::Manifest>& manifests,
                                                  bool create_namespaces) {
  const api::Kind& kind = api::kind_called("Namespace");
  std::map<std::string, bool> is_declared;
  for (const api::Manifest& manifest : manifests) {
    if (manifest.kind == &kind) is_declared[name_of(manifest.object)] = true;
    if (manifest.kind->namespaced && create_namespaces) is_declared.emplace(namespace_of(manifest.object), false);
  }
  std::set<std::string> missing;
  for (const auto& [name, declared] : is_declared) {
    if (!failed_with(client.get(resource_of(client, kind), {.name = name}), Code::not_found)) continue;
    missing.insert(name);
    if (!declared) manifests.push_back({&kind, resource_of(client, kind).stub({.name = name}), "the namespace"});
  }
  return missing;
}

}  // namespace

Result<> apply_manifests(const kube::Client& client, std::vector<api::Manifest> manifests, const ApplyOptions& options,
                         const std::function<void(std::string_view)>& report) {
  for (api::Manifest& manifest : manifests) {
    const ObjectKey key = TRY(key_for(manifest, options.ns, client.default_namespace()));
    set_unless_empty(manifest.object["metadata"], "namespace", key.ns);
  }
  const std::set<std::string> new_namespaces = TRY(find_new_namespaces(client, manifests, options.create_namespaces));
  std::ranges::stable_sort(manifests, {}, rank_of);

  const auto dry_run_one = [&](const api::Manifest& manifest) -> Result<std::string_view> {
    return new_namespaces.contains(namespace_of(manifest.object)) ? "created" : apply_one(client, manifest, true);
  };
  if (manifests.size() > 1 && !options.dry_run) {
    for (const api::Manifest& manifest : manifests) TRY(dry_run_one(manifest));
  }
  for (const api::Manifest& manifest : manifests) {
    const std::string_view outcome = TRY(options.dry_run ? dry_run_one(manifest) : apply_one(client, manifest, false));
    report(fmt::format("{} {}{}", display_name(*manifest.kind, name_of(manifest.object)), outcome,
                       options.dry_run ? " (dry run)" : ""));
  }
  return {};
}

}  // namespace davit::cli
