#include "gateway/server/worker.hpp"

#include <fcntl.h>

namespace davit::gateway {

void Worker::close_excess_connections(const http::Channel* spared) {
  size_t open = state.connections;
  // One that is closed already is about to leave the count.
  for (auto client = reading.begin(); open > state.settings.max_connections && client != reading.end(); ++client) {
    if (client->carries_streams()) continue;
    if (client->channel != spared) client->channel->close();
    --open;
  }
}

// The kernel always gives the lowest descriptor that is free.
Descriptor Worker::move_below_fd_limit(Descriptor socket) {
  if (socket.get() <= state.settings.max_descriptor) return socket;
  const auto idle = std::ranges::find_if(reading, [](const Client& client) {
    return client.channel->is_open() && !client.is_stream && !client.carries_streams();
  });
  if (idle != reading.end()) idle->channel->close();
  Descriptor lower(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  return lower && lower.get() <= state.settings.max_descriptor ? std::move(lower) : std::move(socket);
}

}  // namespace davit::gateway
