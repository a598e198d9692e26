// One thread's Asio loop. Everything made on a loop is used from that thread only.
#pragma once

#include <functional>
#include <memory>

#include "http/address.hpp"

namespace boost::asio {
class io_context;
}

namespace davit::http {

class EventLoop {
 public:
  // Starts the thread.
  EventLoop();
  // Waits for the loop to run out of work, so whatever is open on it must be closing.
  ~EventLoop();

  // Runs `work` on the loop's thread. Any thread may call this.
  void post(std::move_only_function<void()> work);

  // Hands each new connection to `accepted`, on the loop's thread, until `stop_accepting` closes the listener.
  void accept(Listener listener, std::function<void(Descriptor)> accepted);
  void stop_accepting();

  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace davit::http
