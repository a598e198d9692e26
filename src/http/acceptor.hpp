// Takes a listener's connections on an event loop, for as long as it lives.
#pragma once

#include "http/address.hpp"
#include "http/event_loop.hpp"

namespace davit::http {

class Acceptor final : EventLoop::Watcher {
 public:
  Acceptor(EventLoop& loop, Listener listener, std::function<void(Descriptor)> accepted);
  ~Acceptor() override { unwatch(); }

 private:
  void on_events(std::uint32_t /*events*/) override { on_time(); }
  void on_time() override;

  Listener listener_;
  std::function<void(Descriptor)> accepted_;
};

}  // namespace davit::http
