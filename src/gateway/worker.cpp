#include "gateway/worker.hpp"

namespace davit::gateway {

void Worker::shed_surplus(const http::Channel* spared) {
  size_t open = shared.connections;
  // One that is closed already is about to leave the count.
  for (auto client = owing.begin(); open > shared.settings.max_connections && client != owing.end(); ++client, --open) {
    if (client->channel != spared) client->channel->close();
  }
}

}  // namespace davit::gateway
