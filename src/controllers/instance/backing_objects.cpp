#include "controllers/instance/backing_objects.hpp"

#include "base/encoding.hpp"
#include "controllers/children.hpp"

namespace davit::controllers::instance {
namespace {

const std::string version = kube::instances.api_version;
const kube::Resource public_keys{version, "InstanceSSHPublicKey", "instancesshpublickeys"};
const kube::Resource pull_secrets{version, "InstanceImagePullSecret", "instanceimagepullsecrets"};
const kube::Resource volumes{version, "InstancePersistentVolume", "instancepersistentvolumes"};
const kube::Resource volume_types{version, "InstancePersistentVolumeType", "instancepersistentvolumetypes", false};
const kube::Resource storage_classes{"storage.k8s.io/v1", "StorageClass", "storageclasses", false};

// What is made is not watched.
constexpr Duration repair_interval = 5min;
constexpr Duration unbound_interval = 5s;

// Takes `fields` out of the object, and kubectl's copy of them too, unless it has changed since they were saved.
Result<> remove_fields(const kube::Client& client, const kube::Resource& resource, const Json& object,
                       const Strings& fields) {
  Json patch{{"metadata",
              {{"resourceVersion", version_of(object)},
               {"annotations", {{"kubectl.kubernetes.io/last-applied-configuration", nullptr}}}}}};
  for (const std::string& field : fields) place_at(patch, field) = nullptr;
  TRY(client.merge_patch(resource, key_of(object), patch));
  return {};
}

Json nfs_class(const Json& nfs) {
  const Strings usual{"hard", "vers=4", "rsize=1048576", "wsize=1048576", "noatime", "nodiratime"};
  Json parameters{{"server", at(nfs, "server")}, {"share", at(nfs, "share")}};
  set_unless_empty(parameters, "subDir", at(nfs, "subDirectory"));
  set_unless_empty(parameters, "mountPermissions", at(nfs, "mountPermissions"));
  return {{"provisioner", "nfs.csi.k8s.io"},
          {"parameters", parameters},
          {"mountOptions", nfs.value("mountOptions", usual)}};
}

Json s3_class(const Json& s3, Json parameters) {
  const Strings for_geesefs{"--no-checksum",   "--memory-limit=4000", "--max-flushers=32", "--max-parallel-parts=32",
                            "--part-sizes=25", "--list-type=2",       "--no-specials"};
  for (const char* field : {"bucket", "prefix", "mounter"}) set_unless_empty(parameters, field, at(s3, field));
  set_unless_empty(parameters, "options",
                   join(s3.value("mountOptions", text_at(s3, "mounter") == "geesefs" ? for_geesefs : Strings()), " "));
  return {{"provisioner", "ru.yandex.s3.csi"}, {"parameters", parameters}};
}

}  // namespace

BackingObjects::BackingObjects(const kube::Client& client, const Options& options)
    : client_(client), options_(options) {
  const auto add = [&](const kube::Resource& resource, auto reconcile) {
    loops_.emplace_back(client, resource, kube::Query(),
                        [this, reconcile](const Json& object, const std::stop_token& /*stop*/) {
                          return is_deleting(object) ? repair_interval : (this->*reconcile)(object);
                        });
  };
  add(public_keys, &BackingObjects::reconcile_public_key);
  add(pull_secrets, &BackingObjects::reconcile_pull_secret);
  add(volumes, &BackingObjects::reconcile_volume);
  if (options.has_nodes()) add(volume_types, &BackingObjects::reconcile_volume_type);
}

Result<Duration> BackingObjects::reconcile_public_key(const Json& key) const {
  std::string lines = decode_text(text_at(key, "spec.data")) + '\n';
  std::erase(lines, '\r');
  TRY(ensure_child(client_, kube::secrets, key_of(key), api::ObjectMeta::read(key),
                   {{"data", {{"authorized_keys", to_base64(lines)}}}}));
  return repair_interval;
}

Result<Duration> BackingObjects::reconcile_pull_secret(const Json& secret) const {
  const Json& spec = at(secret, "spec");
  if (!spec.contains("password")) return repair_interval;
  if (!spec.contains("registry") || !spec.contains("username")) {
    return fail(Code::invalid, "a new password needs its registry and username").next_step("give all three again");
  }
  Json entry{{"username", at(spec, "username")},
             {"password", at(spec, "password")},
             {"auth", to_base64(text_at(spec, "username") + ':' + text_at(spec, "password"))}};
  set_unless_empty(entry, "email", at(spec, "email"));
  const std::string config = to_text({{"auths", {{text_at(spec, "registry"), entry}}}});
  const Json content{{"type", "kubernetes.io/dockerconfigjson"}, {"data", {{".dockerconfigjson", to_base64(config)}}}};
  if (const auto kept = ensure_child(client_, kube::secrets, key_of(secret), api::ObjectMeta::read(secret), content);
      !kept) {
    return fail(kept.error()).within("the password is still in this object");
  }
  TRY(remove_fields(client_, pull_secrets, secret, {"spec.registry", "spec.username", "spec.password", "spec.email"}));
  return repair_interval;
}

// A claim that was there first is only shown, and so stays when this object goes.
Result<Duration> BackingObjects::reconcile_volume(const Json& volume) const {
  Result<Json> claim = client_.get(kube::volume_claims, key_of(volume));
  if (failed_with(claim, Code::not_found)) {
    Json spec{{"accessModes", Json::array({at(volume, "spec.accessMode")})},
              {"resources", {{"requests", {{"storage", at(volume, "spec.capacity")}}}}}};
    set_unless_empty(spec, "storageClassName", at(volume, "spec.type"));
    claim = client_.create(kube::volume_claims, child_of(api::ObjectMeta::read(volume), kube::volume_claims,
                                                         key_of(volume), {{"spec", spec}}));
  }
  const std::string phase = text_at_or(TRY(claim), "status.phase", options_.has_nodes() ? "Pending" : "Bound");
  Json updated = volume;
  updated["status"] = {{"phase", phase}};
  if (const std::string& name = text_at(*claim, "spec.volumeName"); !name.empty()) {
    updated["status"]["volume"] = {{"apiVersion", "v1"}, {"kind", kube::volumes.kind}, {"name", name}};
  }
  if (updated != volume) TRY(client_.replace(volumes, updated, "status"));
  return phase == "Bound" ? repair_interval : unbound_interval;
}

// Gives the parameters by which the driver finds them.
Result<Json> BackingObjects::ensure_bucket_keys(const Json& type) const {
  const Json& s3 = at(type, "spec.s3");
  const ObjectKey key{options_.home_ns, "davit-volume-type-" + uid_of(type)};
  const bool has_keys = s3.contains("accessKey") || s3.contains("secretKey");
  const Result<Json> stored = client_.get(kube::secrets, key);
  Json data = failed_with(stored, Code::not_found) ? Json::object() : at(TRY(stored), "data");
  for (const auto& [field, entry] :
       {std::pair("accessKey", "accessKeyID"), std::pair("secretKey", "secretAccessKey")}) {
    if (s3.contains(field) || !data.contains(entry)) data[entry] = to_base64(text_at(s3, field));
  }
  data.update({{"endpoint", to_base64(text_at(s3, "endpoint"))},
               {"region", to_base64(text_at(s3, "region"))},
               {"insecure", to_base64(flag_at(s3, "insecure") ? "true" : "false")}});
  TRY(ensure_child(client_, kube::secrets, key, api::ObjectMeta::read(type), {{"data", data}}));
  if (has_keys) TRY(remove_fields(client_, volume_types, type, {"spec.s3.accessKey", "spec.s3.secretKey"}));
  Json parameters;
  for (const char* step : {"provisioner", "controller-publish", "node-stage", "node-publish"}) {
    parameters[fmt::format("csi.storage.k8s.io/{}-secret-name", step)] = key.name;
    parameters[fmt::format("csi.storage.k8s.io/{}-secret-namespace", step)] = key.ns;
  }
  return parameters;
}

Result<Duration> BackingObjects::reconcile_volume_type(const Json& type) const {
  const Json& spec = at(type, "spec");
  const Json wanted =
      spec.contains("nfs") ? nfs_class(at(spec, "nfs")) : s3_class(at(spec, "s3"), TRY(ensure_bucket_keys(type)));
  // A class's parameters cannot be edited, and its volumes do not mind if it is made anew.
  const Result<Json> live = client_.get(storage_classes, key_of(type));
  if (live && at(*live, "parameters") != wanted["parameters"]) {
    TRY(ensure_child(client_, storage_classes, key_of(type), api::ObjectMeta::read(type), nullptr));
  }
  TRY(ensure_child(client_, storage_classes, key_of(type), api::ObjectMeta::read(type), wanted));
  return repair_interval;
}

}  // namespace davit::controllers::instance
