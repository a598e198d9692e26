#include "controllers/cache/credential_secrets.hpp"

#include "controllers/children.hpp"

namespace davit::controllers::cache {
namespace {

Result<std::vector<Json>> list_containers(const kube::Client& client) {
  Result<std::vector<Json>> containers = client.list(kube::storage_containers, {});
  return failed_with(containers, Code::not_found) ? std::vector<Json>() : containers;
}

}  // namespace

CredentialSecrets::CredentialSecrets(const kube::Client& client, const Options& options,
                                     const kube::Cache<Json>& listings,
                                     const std::function<void(const Json&)>& on_change)
    : client_(client),
      options_(options),
      secrets_(client, kube::secrets,
               {.query = {options.agent_namespace, std::string(api::copy_label)}, .on_change = on_change}),
      listings_(listings) {}

std::vector<const kube::Informer*> CredentialSecrets::informers() const { return {&secrets_}; }

Result<api::DownloadCredentials> CredentialSecrets::ensure(const api::ModelCache& cache) {
  Entry& entry = entries_[cache.credentials_secret()];
  if (entry.cache != cache || Clock::now() >= entry.expires) {
    const api::DownloadCredentials credentials =
        TRY(resolve_credentials(client_, options_, cache, TRY(list_containers(client_))));
    entry = {cache, credentials, Clock::now() + (credentials.refusal.empty() ? lifetime : refusal_lifetime)};
  }
  Json wanted = kube::secrets.stub({options_.agent_namespace, cache.credentials_secret()});
  wanted["metadata"]["labels"] = {{api::copy_label, cache.copy_name()}};
  wanted["data"] = entry.credentials.secret_data();
  const kube::Object stored = secrets_.get(key_of(wanted));
  if (!stored || at(*stored, "data") != wanted["data"] || label_of(*stored, api::copy_label) != cache.copy_name()) {
    TRY(client_.apply(kube::secrets, wanted, field_manager));
  }
  return entry.credentials;
}

Result<> CredentialSecrets::keep_only(const std::vector<api::ModelCache>& caches) {
  std::set<std::string> needed;
  for (const api::ModelCache& cache : caches) needed.insert({cache.credentials_secret(), cache.copy_name()});
  std::erase_if(entries_, [&](const auto& each) { return !needed.contains(each.first); });
  for (const kube::Object& secret : secrets_.all()) {
    if (!needed.contains(name_of(*secret))) TRY(kube::ignore_missing(client_.remove(kube::secrets, key_of(*secret))));
  }
  for (const kube::Object& config_map : listings_.all()) {
    if (needed.contains(label_of(*config_map, api::copy_label))) continue;
    TRY(kube::ignore_missing(client_.remove(kube::config_maps, key_of(*config_map), {.uid = uid_of(*config_map)})));
  }
  return {};
}

}  // namespace davit::controllers::cache
