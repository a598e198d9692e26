#include "gateway/replica.hpp"

namespace davit::gateway {

Result<std::shared_ptr<Replica>> make_replica(std::string name, const Whereabouts& where) {
  auto replica = std::make_shared<Replica>();
  replica->name = std::move(name);
  replica->where = where;
  replica->socket = TRY(http::resolve(where.address));
  replica->metrics_socket = TRY(http::resolve({where.address.host, where.metrics_port}));
  replica->host = where.address.text();
  replica->id = replica_id(where.address);
  return replica;
}

}  // namespace davit::gateway
