#include "gateway/upstream/replica.hpp"

#include <algorithm>

namespace davit::gateway {

// An adapter's earlier version serves until the declared one is loaded.
std::string_view Replica::name_for(std::string_view model) const {
  if (model == endpoint->model) return engine_model.empty() ? model : engine_model;
  const api::Adapter* declared = endpoint->adapters.find(model);
  std::string_view latest = model;
  for (const LoadedAdapter& loaded : loaded_adapters) {
    if (declared != nullptr && loaded.id == declared->id) return loaded.model;
    if (loaded.name == model) latest = loaded.model;
  }
  return latest;
}

bool Replica::has_failed(const api::Adapter& adapter) const {
  return std::ranges::count(failed_adapters, adapter.id) > 0;
}

bool Replica::awaits_adapter() const {
  return endpoint && std::ranges::any_of(endpoint->adapters.items, [this](const api::Adapter& adapter) {
           return std::ranges::count(loaded_adapters, adapter.id, &LoadedAdapter::id) == 0 && !has_failed(adapter);
         });
}

Result<std::shared_ptr<Replica>> make_replica(std::string name, const ReplicaSpec& spec) {
  auto replica = std::make_shared<Replica>();
  replica->name = std::move(name);
  replica->spec = spec;
  replica->socket = TRY(http::resolve(spec.address));
  replica->metrics_socket = TRY(http::resolve({spec.address.host, spec.metrics_port}));
  replica->host = spec.address.text();
  const api::EngineAccess& access = spec.access;
  const http::Address named{spec.is_pod() ? spec.address.host : spec.server_name, spec.address.port};
  replica->authority = named.text();
  if (!access.key.empty()) replica->key_line = fmt::format("Authorization: Bearer {}\r\n", access.key);
  if (access.is_tls) {
    const bool verifies = !access.authority.empty() || !spec.is_pod();
    const Result<http::TlsContext> context = http::make_client_context(access.authority, verifies);
    if (!context) return fail(context.error()).within(api::engine_ca_annotation);
    if (spec.speaks_http2) http::prefer_http2(*context);
    replica->tls = {*context, spec.server_name};
  }
  replica->revision = spec.revision;
  replica->id = replica_id(spec.address);
  return replica;
}

}  // namespace davit::gateway
