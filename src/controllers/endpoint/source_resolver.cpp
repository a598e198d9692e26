#include "controllers/endpoint/source_resolver.hpp"

#include "aws/fsx.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "weights/download.hpp"
#include "weights/hub.hpp"

namespace davit::controllers::endpoint {
namespace {

using Type = api::ModelSource::Type;

bool needs_lookup(const Inputs& inputs) {
  const api::ModelSource& source = inputs.endpoint.source;
  if (source.type == Type::fsx) return source.dns_name.empty() || source.mount_name.empty();
  return source.type == Type::hugging_face && source.commit.empty() && is_fetched(inputs) && !inputs.cache;
}

Result<Json> find_file_system(const std::string& id, const std::stop_token& stop) {
  const Result<aws::FileSystem> found = aws::describe_file_system(id, stop);
  if (!found) {
    return fail(Code::not_found, "spec.modelSourceConfig.fsxStorage: cannot look up {}: {}", id, found.error().message)
        .next_step("give dnsName and mountName, or let the operator call fsx:DescribeFileSystems");
  }
  return SourceLookup{.dns_name = found->dns_name, .mount_name = found->mount_name}.json();
}

void fill(std::string& field, const std::string& looked_up) {
  if (field.empty()) field = looked_up;
}

}  // namespace

SourceResolver::SourceResolver(const kube::Client& client, std::function<void(const ObjectKey&)> on_change)
    : client_(client), on_change_(std::move(on_change)), lookups_(on_change_) {}

Result<std::string> SourceResolver::resolve(Inputs& inputs, RolloutState& rollout) {
  const ObjectKey& key = inputs.endpoint.key;
  api::ModelSource& source = inputs.endpoint.source;
  if (!needs_lookup(inputs)) {
    rollout.origin.clear();
    rollout.looked_up = {};
  } else if (rollout.origin != source.origin) {
    // The tenant's credentials may name another hub, where Davit must not go on its behalf.
    SourceLookup answer{.commit_error = fmt::format("{} is set", api::credentials_annotation)};
    if (source.type == Type::fsx || inputs.settings.credentials_secret.empty()) {
      const auto call = [this, endpoint = inputs.endpoint](const std::stop_token& stop) {
        return endpoint.source.type == Type::fsx ? find_file_system(endpoint.source.origin, stop)
                                                 : find_commit(endpoint, stop);
      };
      const auto outcome = lookups_.ask(key, inputs.metadata.uid + to_text(inputs.source_json()), call);
      if (!outcome) {
        return fmt::format("the look-up of {}{}", source.origin,
                           is_limited(key) ? ", which the hub's rate limit holds up" : "");
      }
      answer = SourceLookup::read(TRY(*outcome));
    }
    rollout.origin = source.origin;
    rollout.looked_up = std::move(answer);
  }
  fill(source.commit, rollout.looked_up.commit);
  fill(source.dns_name, rollout.looked_up.dns_name);
  fill(source.mount_name, rollout.looked_up.mount_name);
  return "";
}

Result<Json> SourceResolver::find_commit(const api::Endpoint& endpoint, const std::stop_token& stop) {
  const api::ModelSource& source = endpoint.source;
  weights::HubAccess access = weights::HubAccess::from(current_environment());
  if (source.token) {
    const std::string& name = source.token->name;
    const std::string& entry = source.token->key;
    const Result<Json> secret = client_.get(kube::secrets, {endpoint.key.ns, name});
    if (!secret && secret.error().code != Code::not_found) {
      return SourceLookup{.commit_error = "the operator cannot read the token"}.json();
    }
    const std::string stored = secret ? text_at(member(at(*secret, "data"), entry)) : "";
    if (stored.empty() && !source.token->optional.value_or(false)) {
      return fail(Code::not_found,
                  "spec.modelSourceConfig.huggingFaceModel.tokenSecretRef: there is no Secret \"{}\" with the key "
                  "\"{}\"",
                  name, entry)
          .next_step("create it in the namespace {}", endpoint.key.ns);
    }
    if (!stored.empty()) access.token = trim(from_base64(stored).value_or(""));
  }
  const weights::Hub hub({.repository = source.origin}, access);
  Result<std::string> commit;
  const auto on_wait = [&](const weights::Progress& /*progress*/) { set_limited(endpoint.key, true); };
  weights::reporting_waits(hub, {.on_progress = on_wait}, [&] { commit = hub.resolve_commit(stop); });
  set_limited(endpoint.key, false);
  if (commit) return SourceLookup{.commit = *commit}.json();
  if (commit.error().code == Code::unavailable) return SourceLookup{.commit_error = commit.error().message}.json();
  return fail(commit.error()).within("spec.modelSourceConfig.huggingFaceModel");
}

void SourceResolver::set_limited(const ObjectKey& key, bool is_limited) {
  std::unique_lock lock(mutex_);
  if (!is_limited) limited_.erase(key);
  const bool has_changed = is_limited && limited_.insert(key).second;
  lock.unlock();
  if (has_changed) on_change_(key);
}

bool SourceResolver::is_limited(const ObjectKey& key) const {
  const std::scoped_lock lock(mutex_);
  return limited_.contains(key);
}

}  // namespace davit::controllers::endpoint
