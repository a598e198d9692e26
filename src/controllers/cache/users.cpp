#include "controllers/cache/users.hpp"

#include <algorithm>

#include "api/instance_rules.hpp"

namespace davit::controllers::cache {
namespace {

std::vector<kube::Resource> workload_kinds(const Options& options) {
  std::vector kinds{kube::deployments, kube::pods};
  if (options.serves_artifacts) kinds.push_back({std::string(api::instance_group), kube::model_artifacts.kind});
  return kinds;
}

kube::CacheOptions<api::CacheUser> user_options(kube::Query query, const std::function<void()>& on_change) {
  return {.query = std::move(query),
          .on_change = [on_change](const api::CacheUser& /*user*/) { on_change(); },
          .index =
              [](const api::CacheUser& user) {
                return Strings{api::cache_used_by(user.metadata.key.ns, user.metadata.labels).text()};
              }};
}

// Whether a merge patch would leave `present` as it is.
bool is_applied(const Json& patch, const StringMap& present) {
  return std::ranges::all_of(members_at(patch), [&](const auto& entry) {
    const auto found = present.find(entry.first);
    return found == present.end() ? entry.second.is_null() : entry.second == found->second;
  });
}

}  // namespace

Users::Users(const kube::Client& client, const Options& options, const std::function<void()>& on_change)
    : client_(client),
      services_(client, kube::only_if(options.has_nodes, kube::kserve_services), user_options({}, on_change)),
      workloads_(client, workload_kinds(options), user_options({.labels = std::string(api::cache_label)}, on_change)) {}

std::vector<const kube::Informer*> Users::informers() const {
  std::vector<const kube::Informer*> all = services_.informers();
  std::ranges::copy(workloads_.informers(), std::back_inserter(all));
  return all;
}

std::vector<api::CacheUserPtr> Users::of(const ObjectKey& cache) const {
  std::vector<api::CacheUserPtr> users = services_.find(cache.text());
  std::ranges::move(workloads_.find(cache.text()), std::back_inserter(users));
  return users;
}

// KServe's webhook does this too, but only when a service is written, and whether or not any node has the model.
Result<> Users::label_service(const api::CacheUser& service, const ModelCacheIndex& cache_index) const {
  const api::ObjectMeta& metadata = service.metadata;
  if (metadata.is_deleting()) return {};
  const std::optional<Match> match =
      cache_index.match({.user = metadata,
                         .uri = service.uri,
                         .current = CurrentMount::of(metadata.key.ns, metadata),
                         .needs_copy = true,
                         .weight_filter = weights::filter_for(service.engine_words, "/mnt/models")});
  Json wanted{{"labels", {{api::cache_label, nullptr}, {api::cache_namespace_label, nullptr}}},
              {"annotations", {{api::cache_uri_annotation, nullptr}, {api::cache_claim_annotation, nullptr}}}};
  if (match) wanted.update(match->mount_metadata(match->claim()), true);
  if (is_applied(wanted["labels"], metadata.labels) && is_applied(wanted["annotations"], metadata.annotations)) {
    return {};
  }
  TRY(client_.merge_patch(services_.resource_of(metadata), metadata.key, {{"metadata", wanted}}));
  return {};
}

}  // namespace davit::controllers::cache
