#include "controllers/cache/volumes.hpp"

#include "base/encoding.hpp"
#include "controllers/binding.hpp"

namespace davit::controllers::cache {
namespace {

ObjectKey claim_of(const Json& volume) {
  return {text_at(volume, "spec.claimRef.namespace"), text_at(volume, "spec.claimRef.name")};
}

Json labelled(const kube::Resource& resource, const ObjectKey& key, const std::string& copy, const Json& spec) {
  Json object = resource.stub(key);
  object["metadata"]["labels"] = {{api::copy_label, copy}};
  object["spec"] = members_at(spec);
  return object;
}

Json render_volume(const std::string& name, const ObjectKey& claim, const std::string& copy,
                   const api::LocalModelNodeGroup& group) {
  Json volume = labelled(kube::volumes, {.name = name}, copy, group.volume_spec);
  Json& spec = volume["spec"];
  spec["claimRef"] = {{"namespace", claim.ns}, {"name", claim.name}};
  spec["persistentVolumeReclaimPolicy"] = "Retain";
  // Only a local volume can be made read-only whatever a pod asks for.
  spec.erase("hostPath");
  spec["local"] = {{"path", api::volume_of(group.root, copy).native()}};
  spec["mountOptions"] = {"ro"};
  return volume;
}

}  // namespace

Volumes::Volumes(const kube::Client& client, const std::function<void(const Json&)>& on_change)
    : client_(client),
      claims_(client, kube::volume_claims, {.query = {.labels = std::string(api::copy_label)}, .on_change = on_change}),
      volumes_(client, kube::volumes, {.query = {.labels = std::string(api::copy_label)}, .on_change = on_change}) {}

Result<> Volumes::ensure(const ObjectKey& claim, const api::ModelCache& cache, const api::LocalModelNodeGroup& group) {
  const std::string copy = cache.copy_name();
  if (wanted_.try_emplace(claim, copy).first->second != copy) {
    return fail(Code::already_exists, "another cache's claim is called {} too", claim.text())
        .next_step("rename one of the caches");
  }
  const kube::Object existing = claims_.get(claim);
  if (existing && (label_of(*existing, api::copy_label) != copy || is_deleting(*existing))) return {};
  if (!existing) {
    const Result<Json> stored = foreign_.contains(claim) ? Json() : client_.get(kube::volume_claims, claim);
    if (stored && label_of(*stored, api::copy_label).empty()) foreign_.insert(claim);
    if (!failed_with(stored, Code::not_found)) return stored ? Result<>() : fail(stored.error());
  }

  const std::string name = existing ? text_at(*existing, "spec.volumeName") : volume_name_for(claim, copy);
  if (const kube::Object volume = volumes_.get({.name = name}); existing && volume) {
    return hasten_binding(client_, existing, volume);
  }
  // The name in a claim is the tenant's to choose, but a volume that is made for it shows only what it may see anyway.
  const Result<Json> made = client_.create(kube::volumes, render_volume(name, claim, copy, group));
  if (!made && made.error().code != Code::already_exists) return fail(made.error());
  if (existing) return {};
  Json object = labelled(kube::volume_claims, claim, copy, group.claim_spec);
  object["spec"]["volumeName"] = name;
  object["spec"].emplace("storageClassName", group.storage_class);
  TRY(client_.create(kube::volume_claims, object));
  return {};
}

// KServe's name, unless a volume that is not for this claim has it: "a-b" in "c" and "a" in "b-c" give the same.
std::string Volumes::volume_name_for(const ObjectKey& claim, const std::string& copy) const {
  std::string usual = claim.name + '-' + claim.ns;
  const Result<Json> taken = client_.get(kube::volumes, {.name = usual});
  const bool is_free = taken && claim_of(*taken) == claim && label_of(*taken, api::copy_label) == copy &&
                       !is_deleting(*taken) && text_at(*taken, "spec.claimRef.uid").empty();
  if (is_free || failed_with(taken, Code::not_found)) return usual;
  return usual + '-' + to_hex(random_bytes(4));
}

Result<> Volumes::sweep() {
  const std::map<ObjectKey, std::string> wanted = std::exchange(wanted_, {});
  std::erase_if(foreign_, [&](const ObjectKey& claim) { return !wanted.contains(claim); });
  const auto is_wanted = [&](const ObjectKey& claim, const Json& object) {
    return wanted.contains(claim) && wanted.at(claim) == label_of(object, api::copy_label);
  };
  for (const kube::Object& claim : claims_.all()) {
    if (is_deleting(*claim) || is_wanted(key_of(*claim), *claim)) continue;
    TRY(kube::ignore_missing(client_.remove(kube::volume_claims, key_of(*claim), {.uid = uid_of(*claim)})));
  }
  for (const kube::Object& volume : volumes_.all()) {
    const kube::Object claim = claims_.get(claim_of(*volume));
    const bool is_spent =
        text_at(*volume, "status.phase") == "Released" ||
        (claim ? text_at(*claim, "spec.volumeName") != name_of(*volume) : !is_wanted(claim_of(*volume), *volume));
    if (!is_spent || is_deleting(*volume)) continue;
    TRY(kube::ignore_missing(client_.remove(kube::volumes, key_of(*volume), {.uid = uid_of(*volume)})));
  }
  return {};
}

}  // namespace davit::controllers::cache
