#include "gateway/worker.hpp"

#include <fcntl.h>

namespace davit::gateway {

void Worker::shed_surplus(const http::Channel* spared) {
  size_t open = shared.connections;
  // One that is closed already is about to leave the count.
  for (auto client = owing.begin(); open > shared.settings.max_connections && client != owing.end(); ++client, --open) {
    if (client->channel != spared) client->channel->close();
  }
}

// The kernel always gives the lowest descriptor that is free.
Descriptor Worker::fit_in(Descriptor socket) {
  if (socket.get() <= shared.settings.max_descriptor) return socket;
  const auto idle = std::ranges::find_if(owing, [](const Client& client) { return client.channel->is_open(); });
  if (idle != owing.end()) idle->channel->close();
  Descriptor lower(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  return lower && lower.get() <= shared.settings.max_descriptor ? std::move(lower) : std::move(socket);
}

}  // namespace davit::gateway
