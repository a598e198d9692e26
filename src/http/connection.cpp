#include "http/connection.hpp"

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <netinet/tcp.h>

#include <array>

namespace davit::http {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Protocol = asio::generic::stream_protocol;

// Large enough for a short request or a streamed token; small enough to hold for ten thousand idle streams.
constexpr size_t landing_size = 2048;
constexpr size_t max_pieces = 8;

enum class Event : std::uint8_t { none, readable, writable, woken };

// Drops `count` written bytes, and any empty pieces, from the front.
void consume(std::span<std::string_view>& pieces, size_t count) {
  while (!pieces.empty() && count >= pieces.front().size()) {
    count -= pieces.front().size();
    pieces = pieces.subspan(1);
  }
  if (!pieces.empty()) pieces.front().remove_prefix(count);
}

}  // namespace

class Connection::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(EventLoop& loop) : socket_(loop.context().get_executor()), timer_(loop.context().get_executor()) {}

  bool adopt(Descriptor socket) {
    error_code error;
    if (socket) socket_.assign(Protocol(AF_INET, IPPROTO_TCP), socket.get(), error);
    if (socket && !error) socket.release();
    return socket_.is_open();
  }

  int handle() { return socket_.native_handle(); }
  [[nodiscard]] bool is_open() const { return socket_.is_open() && !peer_left_; }
  [[nodiscard]] bool is_quiet() const { return is_open() && landed_ == 0; }
  void set_dependent(State* other) { dependent_ = other; }

  // Suspends until `event`, a close or the deadline.
  auto until(Event event, Duration timeout) {
    struct Awaiter {
      State& state;
      [[nodiscard]] bool await_ready() const { return !state.is_open(); }
      void await_suspend(std::coroutine_handle<> coroutine) { state.waiter_ = coroutine; }
      Io await_resume() {
        state.awaited_ = Event::none;
        return state.outcome_;
      }
    };
    outcome_ = Io::closed;
    awaited_ = event;
    if (is_open()) set_deadline(Clock::now() + timeout);
    return Awaiter{*this};
  }

  void signal(Event event) {
    if (awaited_ == event) resume(Io::ok);
  }

  void watch_for_room() {
    socket_.async_wait(asio::socket_base::wait_write, [self = shared_from_this()](const error_code& error) {
      if (!error) self->signal(Event::writable);
    });
  }

  void keep_reading() {
    if (reading_ || !is_open() || landed_ == landing_size) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(landing_.data() + landed_, landing_size - landed_),
                            [self = shared_from_this(), offset = landed_](const error_code& error, size_t count) {
                              self->on_read(error, offset, count);
                            });
  }

  // Moves what has arrived into `into`; false if nothing has.
  bool take(Buffer& into, size_t expected) {
    const bool more_waiting = !reading_ && socket_.is_open() && (landed_ == landing_size || expected > landed_);
    if (landed_ == 0 && !more_waiting) return false;
    const size_t before = into.size();
    into.append({landing_.data(), std::exchange(landed_, 0)});
    if (more_waiting) {
      // The bulk of a large message goes straight to its buffer.
      const std::span<char> room = into.prepare(std::max(expected, 4 * landing_size));
      into.commit(std::max<ssize_t>(::recv(handle(), room.data(), room.size(), MSG_DONTWAIT), 0));
    }
    return into.size() > before;
  }

  void close() {
    if (!socket_.is_open()) return;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    if (waiter_) asio::post(timer_.get_executor(), [self = shared_from_this()] { self->resume(Io::closed); });
    if (dependent_ != nullptr) dependent_->close();
  }

 private:
  void resume(Io outcome) {
    outcome_ = outcome;
    if (waiter_) std::exchange(waiter_, nullptr).resume();
  }

  void on_read(const error_code& error, size_t offset, size_t count) {
    reading_ = false;
    if (error) {
      peer_left_ = true;
      if (dependent_ != nullptr) dependent_->close();
      resume(Io::closed);
      return;
    }
    // Earlier bytes may have been taken while this read was pending.
    if (offset != landed_) std::memmove(landing_.data() + landed_, landing_.data() + offset, count);
    landed_ += count;
    signal(Event::readable);
    keep_reading();
  }

  // Moving a timer costs a system call, so it is moved only to make it earlier. One that fires early goes back to
  // sleep.
  void set_deadline(TimePoint deadline) {
    deadline_ = deadline;
    if (deadline >= timer_due_) return;
    timer_due_ = deadline;
    timer_.expires_at(deadline);
    timer_.async_wait([self = shared_from_this()](const error_code& error) {
      if (!error) self->on_timer();
    });
  }

  void on_timer() {
    timer_due_ = TimePoint::max();
    if (!waiter_ || !is_open()) return;
    if (Clock::now() < deadline_) {
      set_deadline(deadline_);
    } else {
      resume(Io::timed_out);
    }
  }

  asio::basic_stream_socket<Protocol, Executor> socket_;
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer_;
  TimePoint deadline_;
  TimePoint timer_due_ = TimePoint::max();
  std::coroutine_handle<> waiter_;
  State* dependent_ = nullptr;
  Event awaited_ = Event::none;
  Io outcome_ = Io::ok;
  bool reading_ = false;
  bool peer_left_ = false;
  size_t landed_ = 0;
  std::array<char, landing_size> landing_{};
};

Connection::Connection(EventLoop& loop) : state_(std::make_shared<State>(loop)) {}

Connection::Connection(EventLoop& loop, Descriptor accepted) : Connection(loop) { state_->adopt(std::move(accepted)); }

Connection::~Connection() { close(); }

Task<Io> Connection::connect(const SocketAddress& address, Duration timeout) {
  Descriptor socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  int value = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &value, sizeof value);
  if (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) co_return Io::closed;
  if (!state_->adopt(std::move(socket))) co_return Io::closed;

  state_->watch_for_room();
  const Io waited = co_await state_->until(Event::writable, timeout);
  if (waited != Io::ok) co_return waited;
  socklen_t size = sizeof value;
  co_return ::getsockopt(state_->handle(), SOL_SOCKET, SO_ERROR, &value, &size) == 0 && value == 0 ? Io::ok
                                                                                                   : Io::closed;
}

Task<Io> Connection::read(Buffer& into, Duration timeout, size_t expected) {
  while (!state_->take(into, expected)) {
    into.free_if_empty();
    state_->keep_reading();
    const Io waited = co_await state_->until(Event::readable, timeout);
    if (waited != Io::ok) co_return waited;
  }
  co_return Io::ok;
}

Task<Io> Connection::write(std::span<std::string_view> pieces, Duration timeout) {
  for (consume(pieces, 0); !pieces.empty();) {
    std::array<iovec, max_pieces> vectors{};
    msghdr message{.msg_iov = vectors.data(), .msg_iovlen = std::min(pieces.size(), max_pieces)};
    for (size_t i = 0; i < message.msg_iovlen; ++i)
      vectors[i] = {const_cast<char*>(pieces[i].data()), pieces[i].size()};

    const ssize_t sent = ::sendmsg(state_->handle(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      consume(pieces, sent);
      continue;
    }
    if (errno != EAGAIN) co_return Io::closed;
    state_->watch_for_room();
    const Io waited = co_await state_->until(Event::writable, timeout);
    if (waited != Io::ok) co_return waited;
  }
  co_return Io::ok;
}

void Connection::send_if_possible(std::string_view bytes) {
  ::send(state_->handle(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

Task<Io> Connection::pause(Duration timeout) {
  state_->keep_reading();
  co_return co_await state_->until(Event::woken, timeout);
}

std::function<void()> Connection::waker() const {
  return [weak = std::weak_ptr(state_)] {
    if (const auto state = weak.lock()) state->signal(Event::woken);
  };
}

void Connection::take_down_with_it(Connection* other) {
  state_->set_dependent(other == nullptr ? nullptr : other->state_.get());
  state_->keep_reading();
}

bool Connection::is_quiet() const { return state_->is_quiet(); }

bool Connection::is_open() const { return state_->is_open(); }

void Connection::finish_writing() { ::shutdown(state_->handle(), SHUT_WR); }

void Connection::close() { state_->close(); }

}  // namespace davit::http
