#include "http/acceptor.hpp"

namespace davit::http {
namespace {

// So that a flood of new connections cannot keep the loop from its old ones.
constexpr int max_at_once = 64;

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Listener listener, std::function<void(Descriptor)> accepted)
    : Watcher(loop), listener_(std::move(listener)), accepted_(std::move(accepted)) {
  watch(listener_.socket.get());
}

void Acceptor::on_time() {
  for (int count = 0; count < max_at_once; ++count) {
    Descriptor socket = accept_from(listener_.socket.get());
    if (socket) {
      accepted_(std::move(socket));
      continue;
    }
    // Out of descriptors, callers are still waiting, and no new event will say so.
    if (errno != EAGAIN) wake_by(Clock::now() + 20ms);
    return;
  }
  wake_by(Clock::now());
}

}  // namespace davit::http
