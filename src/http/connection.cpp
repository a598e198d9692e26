#include "http/connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "http/http2_stream.hpp"

namespace davit::http {
namespace {

constexpr size_t min_read_size = 4096;
constexpr size_t max_pieces = 16;
// Up to here, copying pieces together costs less than having the kernel fetch a list of them.
constexpr size_t max_joined_bytes = 4096;
constexpr int send_flags = MSG_NOSIGNAL | MSG_DONTWAIT;
// A peer that always has more to give lets other connections have a turn after this many reads.
constexpr int max_reads_in_a_row = 16;
// A machine that loses power or its network closes nothing, so its kernel's silence is the only sign.
constexpr Duration pulse_interval = 2s;
constexpr Duration longest_silence = 10s;
constexpr int most_unanswered = 3;

enum class Event : std::uint8_t { none, readable, writable, woken };

// Drops `count` written bytes, and any empty pieces, from the front.
void consume(std::span<std::string_view>& pieces, size_t count) {
  while (!pieces.empty() && count >= pieces.front().size()) {
    count -= pieces.front().size();
    pieces = pieces.subspan(1);
  }
  if (!pieces.empty()) pieces.front().remove_prefix(count);
}

// The C library's wrappers make each call a point of thread cancellation, at the cost of two atomic operations.
ssize_t send_bytes(int socket, std::string_view bytes) {
  return ::syscall(SYS_sendto, socket, bytes.data(), bytes.size(), send_flags, nullptr, 0);
}

ssize_t send_some(int socket, std::span<const std::string_view> pieces) {
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  if (size == pieces.front().size()) return send_bytes(socket, pieces.front());
  if (size <= max_joined_bytes) {
    std::array<char, max_joined_bytes> joined;
    char* end = joined.data();
    for (const std::string_view piece : pieces) end += piece.copy(end, piece.size());
    return send_bytes(socket, {joined.data(), size});
  }
  std::array<iovec, max_pieces> vectors{};
  msghdr message{.msg_iov = vectors.data()};
  for (const std::string_view piece : pieces.first(std::min(pieces.size(), max_pieces))) {
    if (!piece.empty()) vectors[message.msg_iovlen++] = {const_cast<char*>(piece.data()), piece.size()};
  }
  return ::syscall(SYS_sendmsg, socket, &message, send_flags);
}

ssize_t receive_some(int socket, std::span<char> room) {
  return ::syscall(SYS_recvfrom, socket, room.data(), room.size(), MSG_DONTWAIT, nullptr, nullptr);
}

void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

// TCP_USER_TIMEOUT would also end a connection to a busy engine that has left a large request unread.
bool has_vanished(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_retransmits + info.tcpi_probes >= most_unanswered &&
         std::chrono::milliseconds(info.tcpi_last_ack_recv) >= longest_silence;
}

}  // namespace

class Connection::State final : EventLoop::Watcher, public std::enable_shared_from_this<State> {
  struct Wait {
    std::coroutine_handle<> coroutine;
    TimePoint deadline = TimePoint::max();
    Event event = Event::none;
    Io outcome = Io::ok;
  };

 public:
  using Watcher::Watcher;

  bool adopt(Descriptor socket) {
    if (socket && watch(socket.get())) socket_ = std::move(socket);
    return is_open();
  }

  void adopt(std::shared_ptr<Http2Stream> stream) {
    stream_ = std::move(stream);
    stream_->attach([this] { wake_by(woke_at()); });
    readable_ = stream_->has_input();
  }

  void watch_pulse() {
    set_option(handle(), SOL_SOCKET, SO_KEEPALIVE, 1);
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
      set_option(handle(), IPPROTO_TCP, option, pulse_interval / 1s);
    }
    watches_pulse_ = true;
  }

  [[nodiscard]] int handle() const { return socket_.get(); }
  [[nodiscard]] bool is_open() const { return (socket_ || stream_) && !peer_left_ && !has_expired_; }
  [[nodiscard]] bool is_quiet() const { return is_open() && !readable_; }
  [[nodiscard]] bool has_expired() const { return has_expired_; }
  [[nodiscard]] TimePoint expiry() const { return expiry_; }
  void set_dependent(State* other) { dependent_ = other; }
  void on_unexpected_input(std::function<void()> notify) { on_unexpected_input_ = std::move(notify); }
  bool must_yield() { return ++reads_in_a_row_ > max_reads_in_a_row; }

  void expire_at(TimePoint time) {
    expiry_ = time;
    has_expired_ = false;
    wake_by(time);
  }

  // Suspends until `event`, a close or the deadline. The coroutine may be destroyed meanwhile.
  auto until(Event event, Duration timeout) {
    struct Awaiter {
      State& state;
      Wait& wait;
      ~Awaiter() { wait = {}; }
      [[nodiscard]] bool await_ready() const { return !state.is_open(); }
      void await_suspend(std::coroutine_handle<> coroutine) { wait.coroutine = coroutine; }
      [[nodiscard]] Io await_resume() const { return wait.outcome; }
    };
    Wait& wait = event == Event::writable ? writing_ : reading_;
    wait = {.deadline = woke_at() + timeout, .event = event, .outcome = Io::closed};
    reads_in_a_row_ = 0;
    wake_by(watches_pulse_ ? std::min(wait.deadline, woke_at() + pulse_interval) : wait.deadline);
    return Awaiter{*this, wait};
  }

  void wake() {
    if (reading_.event == Event::woken) resume(Io::ok, {});
  }

  // False if nothing has arrived.
  bool receive(Buffer& into, size_t expected) {
    if (stream_) return stream_->receive(into);
    if (!readable_ || !socket_) return false;
    // Without a byte to spare, the read that ends a body would not be short, and another would follow to find nothing.
    const std::span<char> room = into.prepare(expected > 0 ? expected + 1 : min_read_size);
    const ssize_t count = receive_some(handle(), room);
    // A short read has emptied the socket, and the next byte will bring a new event.
    readable_ = std::cmp_equal(count, room.size());
    if (count == 0 || (count < 0 && errno != EAGAIN)) peer_left_ = true;
    into.commit(std::max<ssize_t>(count, 0));
    return count > 0;
  }

  // Gives how many bytes there was room for; empty if the connection has failed.
  std::optional<size_t> send(std::span<const std::string_view> pieces) {
    if (stream_) return stream_->is_closed() ? std::nullopt : std::optional(stream_->send(pieces));
    const ssize_t sent = send_some(handle(), pieces);
    return sent >= 0 || errno == EAGAIN ? std::optional<size_t>(std::max<ssize_t>(sent, 0)) : std::nullopt;
  }

  void finish_writing() {
    if (stream_) return stream_->finish_writing();
    ::shutdown(handle(), SHUT_WR);
  }

  void close() {
    if (!socket_ && !stream_) return;
    unwatch();
    socket_ = {};
    if (stream_) std::exchange(stream_, nullptr)->detach();
    if (reading_.coroutine || writing_.coroutine) wake_by(Clock::now());
    if (dependent_ != nullptr) dependent_->close();
  }

 private:
  // Ends the waits that are given an outcome. A coroutine may destroy the connection, so nothing may follow this.
  void resume(std::optional<Io> read, std::optional<Io> written) {
    const auto end = [](Wait& wait, Io outcome) {
      wait.outcome = outcome;
      if (wait.coroutine) std::exchange(wait.coroutine, nullptr).resume();
    };
    if (!written || !writing_.coroutine) return read ? end(reading_, *read) : void();
    const std::shared_ptr<State> kept = shared_from_this();
    const bool ends_reading = read && reading_.coroutine;
    end(writing_, *written);
    if (ends_reading) end(reading_, *read);
  }

  [[nodiscard]] std::optional<Io> outcome_of(const Wait& wait, bool is_ready) const {
    if (is_ready) return Io::ok;
    if (!is_open()) return Io::closed;
    return woke_at() >= wait.deadline ? std::optional(Io::timed_out) : std::nullopt;
  }

  void settle(bool is_writable) {
    if ((peer_left_ || has_expired_) && dependent_ != nullptr) dependent_->close();
    resume(outcome_of(reading_, reading_.event == Event::readable && readable_), outcome_of(writing_, is_writable));
  }

  void on_events(std::uint32_t events) override {
    readable_ = readable_ || (events & EPOLLIN) != 0;
    peer_left_ = peer_left_ || (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    if (readable_ && reading_.event != Event::readable && on_unexpected_input_) on_unexpected_input_();
    settle((events & EPOLLOUT) != 0);
  }

  // A timer is only ever moved earlier, which spares most waits any work. One that fires early goes back to sleep.
  void on_time() override {
    if (watches_pulse_ && is_open()) peer_left_ = has_vanished(handle());
    if (stream_) peer_left_ = stream_->is_closed();
    if (!socket_) readable_ = stream_ && stream_->has_input();
    has_expired_ = woke_at() >= expiry_;
    if (is_open()) set_next_timer();
    settle(stream_ && is_open() && stream_->has_room());
  }

  void set_next_timer() {
    const auto if_ahead = [this](TimePoint time) { return time > woke_at() ? time : TimePoint::max(); };
    const bool is_waiting = reading_.event != Event::none || writing_.event != Event::none;
    wake_by(std::min({if_ahead(reading_.deadline), if_ahead(writing_.deadline), expiry_,
                      watches_pulse_ && is_waiting ? woke_at() + pulse_interval : TimePoint::max()}));
  }

  // It has one of these two, or neither.
  Descriptor socket_;
  std::shared_ptr<Http2Stream> stream_;
  // The first is also for a pause.
  Wait reading_;
  Wait writing_;
  TimePoint expiry_ = TimePoint::max();
  State* dependent_ = nullptr;
  std::function<void()> on_unexpected_input_;
  int reads_in_a_row_ = 0;
  bool readable_ = false;
  bool peer_left_ = false;
  bool has_expired_ = false;
  bool watches_pulse_ = false;
};

Connection::Connection(EventLoop& loop) : state_(std::make_shared<State>(loop)) {}

Connection::Connection(EventLoop& loop, Descriptor accepted) : Connection(loop) { state_->adopt(std::move(accepted)); }

Connection::~Connection() { close(); }

void Connection::connect(std::shared_ptr<Http2Stream> stream) { state_->adopt(std::move(stream)); }

Task<Io> Connection::connect(const SocketAddress& address, Duration timeout, int max_descriptor) {
  Descriptor socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || socket.get() > max_descriptor) co_return Io::exhausted;
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  if (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) co_return Io::closed;
  if (!state_->adopt(std::move(socket))) co_return Io::closed;

  const Io waited = co_await state_->until(Event::writable, timeout);
  if (waited != Io::ok) co_return waited;
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(state_->handle(), SOL_SOCKET, SO_ERROR, &error, &size) != 0 || error != 0) co_return Io::closed;
  state_->watch_pulse();
  co_return Io::ok;
}

Task<Io> Connection::read(Buffer& into, Duration timeout, size_t expected) {
  if (state_->must_yield()) co_await state_->until(Event::woken, 1ns);
  while (!state_->receive(into, expected)) {
    into.free_if_empty();
    const Io waited = co_await state_->until(Event::readable, timeout);
    if (waited != Io::ok) co_return waited;
  }
  co_return Io::ok;
}

void Connection::read_if_possible(Buffer& into) { state_->receive(into, 0); }

void Connection::on_unexpected_input(std::function<void()> notify) { state_->on_unexpected_input(std::move(notify)); }

Task<Io> Connection::write(std::span<std::string_view> pieces, Duration timeout) {
  for (consume(pieces, 0); !pieces.empty();) {
    const std::optional<size_t> sent = state_->send(pieces);
    if (!sent) co_return Io::closed;
    consume(pieces, *sent);
    if (*sent > 0) continue;
    const Io waited = co_await state_->until(Event::writable, timeout);
    if (waited != Io::ok) co_return waited;
  }
  co_return Io::ok;
}

void Connection::send_if_possible(std::string_view bytes) {
  ::send(state_->handle(), bytes.data(), bytes.size(), send_flags);
}

Task<Io> Connection::pause(Duration timeout) { co_return co_await state_->until(Event::woken, timeout); }

std::function<void()> Connection::waker() const {
  return [weak = std::weak_ptr(state_)] {
    if (const auto state = weak.lock()) state->wake();
  };
}

void Connection::close_together_with(Connection* other) {
  state_->set_dependent(other == nullptr ? nullptr : other->state_.get());
}

bool Connection::is_quiet() const { return state_->is_quiet(); }

bool Connection::is_open() const { return state_->is_open(); }

Address Connection::peer() const { return peer_of(state_->handle()); }

void Connection::expire_at(TimePoint time) { state_->expire_at(time); }

TimePoint Connection::expiry() const { return state_->expiry(); }

bool Connection::has_expired() const { return state_->has_expired(); }

void Connection::finish_writing() { state_->finish_writing(); }

void Connection::close() { state_->close(); }

void Connection::abort() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(state_->handle(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

}  // namespace davit::http
