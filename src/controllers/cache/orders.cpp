#include "controllers/cache/orders.hpp"

#include "controllers/children.hpp"

namespace davit::controllers::cache {
namespace {

Result<std::vector<Json>> list_containers(const kube::Client& client) {
  Result<std::vector<Json>> containers = client.list(kube::storage_containers, {});
  return failed_with(containers, Code::not_found) ? std::vector<Json>() : containers;
}

}  // namespace

Orders::Orders(const kube::Client& client, const Options& options, const kube::Cache& pins,
               const std::function<void(const Json&)>& on_change)
    : client_(client),
      options_(options),
      secrets_(client, kube::secrets,
               {.query = {options.agent_namespace, std::string(api::copy_label)}, .on_change = on_change}),
      pins_(pins) {}

std::vector<const kube::Cache*> Orders::watches() const { return {&secrets_}; }

Result<api::Order> Orders::ensure(const api::ModelCache& cache) {
  Composed& composed = composed_[cache.order_name()];
  if (composed.cache != cache || Clock::now() >= composed.expires) {
    const api::Order order = TRY(compose_order(client_, options_, cache, TRY(list_containers(client_))));
    composed = {cache, order, Clock::now() + (order.refusal.empty() ? lifetime : refusal_lifetime)};
  }
  Json wanted = kube::secrets.stub({options_.agent_namespace, cache.order_name()});
  wanted["metadata"]["labels"] = {{api::copy_label, cache.copy_name()}};
  wanted["data"] = composed.order.secret_data();
  const kube::Object stored = secrets_.get(key_of(wanted));
  if (!stored || at(*stored, "data") != wanted["data"] || label_of(*stored, api::copy_label) != cache.copy_name()) {
    TRY(client_.apply(kube::secrets, wanted, field_manager));
  }
  return composed.order;
}

Result<> Orders::keep_only(const std::vector<api::ModelCache>& caches) {
  std::set<std::string> needed;
  for (const api::ModelCache& cache : caches) needed.insert({cache.order_name(), cache.copy_name()});
  std::erase_if(composed_, [&](const auto& entry) { return !needed.contains(entry.first); });
  for (const kube::Object& secret : secrets_.all()) {
    if (!needed.contains(name_of(*secret))) TRY(kube::ignore_missing(client_.remove(kube::secrets, key_of(*secret))));
  }
  for (const kube::Object& pin : pins_.all()) {
    if (needed.contains(label_of(*pin, api::copy_label))) continue;
    TRY(kube::ignore_missing(client_.remove(kube::config_maps, key_of(*pin), {.uid = uid_of(*pin)})));
  }
  return {};
}

}  // namespace davit::controllers::cache
