#include "controllers/instance/artifact_controller.hpp"

#include <algorithm>

#include "api/instance_rules.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "controllers/children.hpp"
#include "kube/finalizers.hpp"
#include "weights/hub.hpp"

namespace davit::controllers::instance {
namespace {

constexpr Duration lookup_interval = 250ms;
constexpr Duration unresolved_interval = 5s;
constexpr Duration unanswered_interval = 30s;
constexpr Duration resolved_interval = 10min;

const kube::Resource& caches() { return kube::model_cache_kinds.back(); }

// For the cache, and for the account and the Secret that hold its token. It must fit a label.
ObjectKey cache_key_of(const Json& artifact) {
  return {namespace_of(artifact), "artifact-" + sha256_hex(name_of(artifact)).substr(0, 12)};
}

std::string reason_for(const Json& artifact, const Error& error) {
  if (error.code == Code::denied) return "AccessDenied";
  if (error.code == Code::invalid) return "InvalidSource";
  if (error.code != Code::not_found) return "SourceUnavailable";
  if (at(artifact, "spec.source").contains("persistentVolumeClaim")) return "ClaimNotFound";
  return error.message.starts_with("there is no Secret") ? "SecretNotFound" : "RevisionNotFound";
}

}  // namespace

Strings artifacts_of(const Json& instance) {
  Strings names;
  for (const Json& volume : list_at(instance, "spec.additionalVolumes")) {
    if (volume.contains("model")) {
      names.push_back(ObjectKey{namespace_of(instance), text_at(volume, "model.artifactRef.name")}.text());
    }
  }
  return names;
}

ArtifactController::ArtifactController(const kube::Client& client, const Options& options, const kube::Cache& instances,
                                       const cache::Catalogue* catalogue, std::function<void(const Json&)> on_change)
    : client_(client),
      options_(options),
      instances_(instances),
      catalogue_(catalogue),
      loop_(
          client, kube::model_artifacts, {},
          [this](const Json& artifact, const std::stop_token& /*stop*/) { return reconcile(artifact); },
          [this, notify = std::move(on_change)](const Json& artifact) {
            lookups_.forget(key_of(artifact));
            notify(artifact);
          },
          {&instances}) {}

Result<Duration> ArtifactController::reconcile(const Json& artifact) {
  TRY(kube::set_finalizer(client_, kube::model_artifacts, artifact, !instances_.find(key_of(artifact).text()).empty()));
  if (is_deleting(artifact)) return resolved_interval;
  const Result<Json> resolved = resolve(artifact);
  if (resolved && resolved->is_null()) return lookup_interval;
  const Condition condition =
      resolved ? Condition{"Resolved", true, "Resolved", ""}
               : Condition{"Resolved", false, reason_for(artifact, resolved.error()), resolved.error().text()};
  Json updated = artifact;
  updated["status"] = {{"observedGeneration", integer_at(artifact, "metadata.generation")},
                       {"conditions", Json::array({write_condition(condition, artifact, WallClock::now())})}};
  if (resolved) updated["status"]["resolved"] = *resolved;
  if (updated != artifact) TRY(client_.replace(kube::model_artifacts, updated, "status"));
  if (resolved) return resolved_interval;
  return condition.reason == "ClaimNotFound" || condition.reason == "SecretNotFound" ? unresolved_interval
                                                                                     : unanswered_interval;
}

// A revision is resolved once, so that every Instance sees the same files.
Result<Json> ArtifactController::resolve(const Json& artifact) {
  api::Problems problems;
  api::check_instance_kind(api::kind_called("ModelArtifact"), artifact, problems);
  if (!problems.empty()) return fail(Code::invalid, "{}", problems.front().text());
  const Json& source = at(artifact, "spec.source");
  const Json& known = at(artifact, "status.resolved");
  Json resolved{{"resolvedTime", format_time(WallClock::now())}};
  if (source.contains("persistentVolumeClaim")) {
    TRY(client_.get(kube::volume_claims, {namespace_of(artifact), text_at(source, "persistentVolumeClaim.claimName")}));
  } else if (known.is_null()) {
    const auto answer =
        lookups_.ask(key_of(artifact), uid_of(artifact), std::bind_front(&ArtifactController::ask_hub, this, artifact));
    if (!answer) return Json();
    lookups_.forget(key_of(artifact));
    resolved.update(TRY(*answer));
  }
  return known.is_null() ? resolved : known;
}

Result<Json> ArtifactController::ask_hub(const Json& artifact, const std::stop_token& stop) const {
  const Json& source = at(artifact, "spec.source.huggingFace");
  weights::HubAccess access = weights::HubAccess::from(current_environment());
  access.token = TRY(read_token(artifact));
  const weights::Listing listing =
      TRY(weights::Hub({text_at(source, "repository"), text_at(source, "revision")}, access).list(stop));
  return Json{{"revision", listing.commit()}, {"fileCount", listing.files.size()}, {"sizeBytes", listing.bytes()}};
}

Result<std::string> ArtifactController::read_token(const Json& artifact) const {
  const std::string& name = text_at(artifact, "spec.source.huggingFace.secretRef.name");
  if (name.empty()) return "";
  const Result<Json> secret = client_.get(kube::secrets, {namespace_of(artifact), name});
  const std::string stored = failed_with(secret, Code::not_found) ? "" : text_at(TRY(secret), "data.token");
  if (stored.empty()) return fail(Code::not_found, "there is no Secret \"{}\" with the key \"token\"", name);
  return std::string(trim(from_base64(stored).value_or("")));
}

Result<ModelVolume> ArtifactController::volume_for(const ObjectKey& key, const Json& placement) const {
  const kube::Object artifact = cache().get(key);
  if (!artifact) return fail(Code::conflict, "waiting for the ModelArtifact {}, which does not exist", key.name);
  if (!condition_holds(*artifact, "Resolved")) {
    return fail(Code::conflict, "waiting for the ModelArtifact {} to be resolved. {}", key.name,
                text_at(condition_of(*artifact, "Resolved"), "message"));
  }
  if (const Json& claim = at(*artifact, "spec.source.persistentVolumeClaim"); !claim.is_null()) {
    return ModelVolume{{{"persistentVolumeClaim", {{"claimName", at(claim, "claimName")}}}}, text_at(claim, "path")};
  }
  const cache::Match match = TRY(ensure_cache(*artifact, placement));
  Json source = match.volume("", options_.cache_root);
  source.erase("name");
  return ModelVolume{source, match.cache.place(), true};
}

Result<std::string> ArtifactController::choose_group(const Json& artifact, const Json& placement) const {
  const Json selector{{"nodeSelectorTerms", Json::array({placement})}};
  const auto suits = [&](const kube::Object& node) {
    return !options_.has_nodes() || api::selects_node(selector, *node);
  };
  const std::string& asked = annotation_of(artifact, api::node_group_annotation);
  for (const kube::Object& group : catalogue_->groups().all()) {
    if (asked.empty() ? std::ranges::any_of(catalogue_->members_of(*group), suits) : asked == name_of(*group)) {
      return name_of(*group);
    }
  }
  return fail(Code::conflict, "the ModelArtifact {} needs a LocalModelNodeGroup with a node of this type",
              name_of(artifact))
      .next_step("an administrator can create one");
}

// The artifact bears the cache's marks, and so counts as the user for which a claim is made.
Result<cache::Match> ArtifactController::ensure_cache(const Json& artifact, const Json& placement) const {
  if (catalogue_ == nullptr) {
    return fail(Code::invalid, "a ModelArtifact on a hub needs the chart's apis.localModelCache");
  }
  const ObjectKey key = cache_key_of(artifact);
  const weights::HubModel model{text_at(artifact, "spec.source.huggingFace.repository"),
                                text_at(artifact, "status.resolved.revision")};
  const Result<Json> existing = client_.get(caches(), key);
  const Strings groups =
      existing ? strings_at(*existing, "spec.nodeGroups") : Strings{TRY(choose_group(artifact, placement))};
  Json spec{{"sourceModelUri", model.uri()},
            {"modelSize", std::to_string(integer_at(artifact, "status.resolved.sizeBytes"))},
            {"nodeGroups", groups}};
  if (const std::string token = TRY(read_token(artifact)); !token.empty()) {
    TRY(keep_child(client_, kube::secrets, key, artifact, {{"data", {{"HF_TOKEN", to_base64(token)}}}}));
    TRY(keep_child(client_, kube::service_accounts, key, artifact, {{"secrets", Json::array({{{"name", key.name}}})}}));
    spec["serviceAccountName"] = key.name;
  }
  // An artifact is a whole repository, for whatever its user runs.
  const Json metadata{{"annotations", {{api::all_files_annotation, "true"}}}};
  TRY(keep_child(client_, caches(), key, artifact, {{"metadata", metadata}, {"spec", spec}}));
  cache::Match match{api::read_cache(child_of(artifact, caches(), key, {{"spec", spec}})), groups.front()};
  TRY(client_.merge_patch(kube::model_artifacts, key_of(artifact),
                          {{"metadata", match.marks(match.endpoint_claim())}}));
  return match;
}

}  // namespace davit::controllers::instance
