#include "controllers/instance/artifact_controller.hpp"

#include <algorithm>

#include "api/node_selector.hpp"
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
ObjectKey cache_key_of(const api::ModelArtifact& artifact) {
  return {artifact.metadata.key.ns, "artifact-" + sha256_hex(artifact.metadata.key.name).substr(0, 12)};
}

std::string reason_for(const api::ModelArtifact& artifact, const Error& error) {
  if (error.code == Code::denied) return "AccessDenied";
  if (error.code == Code::invalid) return "InvalidSource";
  if (error.code != Code::not_found) return "SourceUnavailable";
  if (artifact.volume) return "ClaimNotFound";
  return error.message.starts_with("there is no Secret") ? "SecretNotFound" : "RevisionNotFound";
}

}  // namespace

ArtifactController::ArtifactController(const kube::Client& client, const Options& options,
                                       const kube::Cache<api::Instance>& instances,
                                       const cache::ModelCacheIndex* cache_index,
                                       std::function<void(const api::ModelArtifact&)> on_change)
    : client_(client),
      options_(options),
      instances_(instances),
      cache_index_(cache_index),
      loop_(
          client, kube::model_artifacts, {},
          [this](const api::ModelArtifact& artifact, const std::stop_token& /*stop*/) { return reconcile(artifact); },
          [this, notify = std::move(on_change)](const api::ModelArtifact& artifact) {
            lookups_.forget(artifact.metadata.key);
            notify(artifact);
          },
          {&instances}) {}

Result<Duration> ArtifactController::reconcile(const api::ModelArtifact& artifact) {
  TRY(kube::set_finalizer(client_, kube::model_artifacts, artifact.metadata,
                          !instances_.find(artifact.metadata.key.text()).empty()));
  if (artifact.metadata.is_deleting()) return resolved_interval;
  const Result<Json> resolved = resolve(artifact);
  if (resolved && resolved->is_null()) return lookup_interval;
  const Condition condition =
      resolved ? Condition{"Resolved", true, "Resolved", ""}
               : Condition{"Resolved", false, reason_for(artifact, resolved.error()), resolved.error().text()};
  Json status{
      {"observedGeneration", artifact.metadata.generation},
      {"conditions", Json::array({api::write_condition(condition, artifact.status.conditions, WallClock::now())})}};
  if (resolved) status["resolved"] = *resolved;
  if (status != artifact.stored.status()) {
    TRY(client_.replace(kube::model_artifacts, artifact.stored.with_status(std::move(status)), "status"));
  }
  if (resolved) return resolved_interval;
  return condition.reason == "ClaimNotFound" || condition.reason == "SecretNotFound" ? unresolved_interval
                                                                                     : unanswered_interval;
}

// A revision is resolved once, so that every Instance sees the same files.
Result<Json> ArtifactController::resolve(const api::ModelArtifact& artifact) {
  if (!artifact.problem.empty()) return fail(Code::invalid, "{}", artifact.problem);
  const Json& known = artifact.status.resolved;
  Json resolved{{"resolvedTime", format_time(WallClock::now())}};
  if (artifact.volume) {
    TRY(client_.get(kube::volume_claims, {artifact.metadata.key.ns, artifact.volume->claim}));
  } else if (known.is_null()) {
    const auto answer = lookups_.ask(artifact.metadata.key, artifact.metadata.uid,
                                     std::bind_front(&ArtifactController::ask_hub, this, artifact));
    if (!answer) return Json();
    lookups_.forget(artifact.metadata.key);
    resolved.update(TRY(*answer));
  }
  return known.is_null() ? resolved : known;
}

Result<Json> ArtifactController::ask_hub(const api::ModelArtifact& artifact, const std::stop_token& stop) const {
  weights::HubAccess access = weights::HubAccess::from(current_environment());
  access.token = TRY(read_token(artifact));
  const weights::Listing listing =
      TRY(weights::Hub({artifact.hub.repository, artifact.hub.revision}, access).list(stop));
  return Json{{"revision", listing.commit()}, {"fileCount", listing.files.size()}, {"sizeBytes", listing.bytes()}};
}

Result<std::string> ArtifactController::read_token(const api::ModelArtifact& artifact) const {
  const std::string& name = artifact.hub.secret;
  if (name.empty()) return "";
  const Result<Json> secret = client_.get(kube::secrets, {artifact.metadata.key.ns, name});
  const std::string stored = failed_with(secret, Code::not_found) ? "" : text_at(TRY(secret), "data.token");
  if (stored.empty()) return fail(Code::not_found, "there is no Secret \"{}\" with the key \"token\"", name);
  return std::string(trim(from_base64(stored).value_or("")));
}

Result<ModelVolume> ArtifactController::volume_for(const ObjectKey& key, const Json& placement) const {
  const auto artifact = cache().get(key);
  if (!artifact) return fail(Code::conflict, "waiting for the ModelArtifact {}, which does not exist", key.name);
  if (!artifact->status.conditions.is_true("Resolved")) {
    return fail(Code::conflict, "waiting for the ModelArtifact {} to be resolved. {}", key.name,
                artifact->status.conditions.get("Resolved").message);
  }
  if (const auto& volume = artifact->volume) {
    return ModelVolume{{{"persistentVolumeClaim", {{"claimName", volume->claim}}}}, volume->path};
  }
  const cache::Match match = TRY(ensure_cache(*artifact, placement));
  Json source = match.volume("", options_.cache_root);
  source.erase("name");
  return ModelVolume{source, match.cache.model_subpath(), true};
}

Result<std::string> ArtifactController::choose_group(const api::ModelArtifact& artifact, const Json& placement) const {
  const Json selector{{"nodeSelectorTerms", Json::array({placement})}};
  const auto suits = [&](const api::NodePtr& node) {
    return !options_.has_nodes() || api::selects_node(selector, *node);
  };
  const std::string& asked = artifact.metadata.annotation(api::node_group_annotation);
  for (const auto& group : cache_index_->groups().all()) {
    if (asked.empty() ? std::ranges::any_of(cache_index_->members_of(*group), suits) : asked == group->name()) {
      return group->name();
    }
  }
  return fail(Code::conflict, "the ModelArtifact {} needs a LocalModelNodeGroup with a node of this type",
              artifact.metadata.key.name)
      .next_step("an administrator can create one");
}

// The artifact bears the cache's labels, and so counts as the user for which a claim is made.
Result<cache::Match> ArtifactController::ensure_cache(const api::ModelArtifact& artifact, const Json& placement) const {
  if (cache_index_ == nullptr) {
    return fail(Code::invalid, "a ModelArtifact on a hub needs the chart's apis.localModelCache");
  }
  const ObjectKey key = cache_key_of(artifact);
  const weights::HubModel model{artifact.hub.repository, artifact.status.commit};
  const Result<Json> existing = client_.get(caches(), key);
  const Strings groups = existing ? api::read_cache(*existing).groups : Strings{TRY(choose_group(artifact, placement))};
  Json spec{{"sourceModelUri", model.uri()},
            {"modelSize", std::to_string(artifact.status.size_bytes)},
            {"nodeGroups", groups}};
  if (const std::string token = TRY(read_token(artifact)); !token.empty()) {
    TRY(ensure_child(client_, kube::secrets, key, artifact.metadata, {{"data", {{"HF_TOKEN", to_base64(token)}}}}));
    TRY(ensure_child(client_, kube::service_accounts, key, artifact.metadata,
                     {{"secrets", Json::array({{{"name", key.name}}})}}));
    spec["serviceAccountName"] = key.name;
  }
  // An artifact is a whole repository, for whatever its user runs.
  const Json metadata{{"annotations", {{api::all_files_annotation, "true"}}}};
  TRY(ensure_child(client_, caches(), key, artifact.metadata, {{"metadata", metadata}, {"spec", spec}}));
  cache::Match match{api::read_cache(child_of(artifact.metadata, caches(), key, {{"spec", spec}})), groups.front()};
  TRY(client_.merge_patch(kube::model_artifacts, artifact.metadata.key,
                          {{"metadata", match.mount_metadata(match.endpoint_claim())}}));
  return match;
}

}  // namespace davit::controllers::instance
