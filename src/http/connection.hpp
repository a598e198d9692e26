// A TCP connection on an event loop, or an HTTP/2 stream that stands for one. One coroutine may read or pause while
// another writes. It learns at once that the peer has left, whatever its owner is waiting for.
#pragma once

#include <coroutine>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "http/address.hpp"
#include "http/buffer.hpp"
#include "http/event_loop.hpp"
#include "http/task.hpp"

namespace davit::http {

enum class Io : std::uint8_t {
  ok,
  closed,
  timed_out,
  // This process could not make a socket, which says nothing about the peer.
  exhausted,
};

class Http2Stream;

class Connection {
 public:
  // Not yet connected.
  explicit Connection(EventLoop& loop);
  Connection(EventLoop& loop, Descriptor accepted);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // It is Io::exhausted if every descriptor up to `max_descriptor` is in use.
  Task<Io> connect(const SocketAddress& address, Duration timeout, int max_descriptor);
  void connect(std::shared_ptr<Http2Stream> stream);
  // Appends at least one byte. `expected` is how many more the caller knows to be coming.
  Task<Io> read(Buffer& into, Duration timeout, size_t expected = 0);
  // Appends what has arrived, if anything has.
  void read_if_possible(Buffer& into);
  // `notify` is called when bytes arrive while no read waits for them.
  void on_unexpected_input(std::function<void()> notify);
  // Writes all the pieces with as few system calls as it can. The timeout is for each stall.
  Task<Io> write(std::span<std::string_view> pieces, Duration timeout);
  // Writes what fits at once, and drops the rest.
  void send_if_possible(std::string_view bytes);
  // Waits for the peer to leave, or for a `waker` to be called.
  Task<Io> pause(Duration timeout);
  // A call that ends a pause with Io::ok. It does nothing at any other time, even once the connection is gone.
  [[nodiscard]] std::function<void()> waker() const;

  // While one is set, `other` is closed as soon as this connection is.
  void close_together_with(Connection* other);
  // From `time` on it acts as if the peer had left, which cancels whatever is being done for it. A later time undoes
  // that, so that the peer can be told.
  void expire_at(TimePoint time);
  [[nodiscard]] TimePoint expiry() const;
  [[nodiscard]] bool has_expired() const;
  // Whether the connection is open and the peer has sent nothing that was not read.
  [[nodiscard]] bool is_quiet() const;
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] Address peer() const;
  // Tells the peer that nothing more will be written.
  void finish_writing();
  // A wait in progress ends with Io::closed, from the loop rather than from inside this call.
  void close();
  // Closes with a reset, which no peer can take for the end of a message.
  void abort();

 private:
  class State;
  // Shared so that a waker can tell when it is gone.
  std::shared_ptr<State> state_;
};

}  // namespace davit::http
