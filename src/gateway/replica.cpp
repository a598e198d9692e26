#include "gateway/replica.hpp"

namespace davit::gateway {

Result<std::shared_ptr<Replica>> make_replica(std::string name, const http::Address& address) {
  auto replica = std::make_shared<Replica>();
  replica->name = std::move(name);
  replica->address = address;
  replica->socket = TRY(http::resolve(address));
  replica->host = address.text();
  replica->load.id = routing::hash(replica->host);
  return replica;
}

}  // namespace davit::gateway
