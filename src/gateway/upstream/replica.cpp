#include "gateway/upstream/replica.hpp"

namespace davit::gateway {

Result<std::shared_ptr<Replica>> make_replica(std::string name, const ReplicaSpec& spec) {
  auto replica = std::make_shared<Replica>();
  replica->name = std::move(name);
  replica->spec = spec;
  replica->socket = TRY(http::resolve(spec.address));
  replica->metrics_socket = TRY(http::resolve({spec.address.host, spec.metrics_port}));
  replica->host = spec.address.text();
  const api::EngineAccess& access = spec.access;
  const http::Address named{spec.is_pod() ? spec.address.host : spec.server_name, spec.address.port};
  replica->header_lines = fmt::format("Host: {}\r\n", named.text());
  if (!access.key.empty()) replica->header_lines += fmt::format("Authorization: Bearer {}\r\n", access.key);
  if (access.is_tls) {
    const bool verifies = !access.authority.empty() || !spec.is_pod();
    const Result<http::TlsContext> context = http::make_client_context(access.authority, verifies);
    if (!context) return fail(context.error()).within(api::engine_ca_annotation);
    replica->tls = {*context, spec.server_name};
  }
  replica->id = replica_id(spec.address);
  return replica;
}

}  // namespace davit::gateway
