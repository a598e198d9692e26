#include "gateway/replica.hpp"

namespace davit::gateway {

Result<std::shared_ptr<Replica>> make_replica(std::string name, const Whereabouts& where) {
  auto replica = std::make_shared<Replica>();
  replica->name = std::move(name);
  replica->where = where;
  replica->socket = TRY(http::resolve(where.address));
  replica->metrics_socket = TRY(http::resolve({where.address.host, where.metrics_port}));
  replica->host = where.address.text();
  const api::EngineAccess& access = where.access;
  const http::Address named{where.server_name.empty() ? where.address.host : where.server_name, where.address.port};
  replica->fields = fmt::format("Host: {}\r\n", named.text());
  if (!access.key.empty()) replica->fields += fmt::format("Authorization: Bearer {}\r\n", access.key);
  if (access.is_tls) {
    const bool verifies = !access.authority.empty() || !where.server_name.empty();
    const Result<http::TlsContext> context = http::make_client_context(access.authority, verifies);
    if (!context) return fail(context.error()).within(api::engine_ca_annotation);
    replica->tls = {*context, where.server_name};
  }
  replica->id = replica_id(where.address);
  return replica;
}

}  // namespace davit::gateway
