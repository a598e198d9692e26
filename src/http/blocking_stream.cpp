#include "http/blocking_stream.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace davit::http {
namespace {

constexpr int block_size = 16384;  // The largest TLS record.

}  // namespace

BlockingStream::BlockingStream(int socket, const TlsContext& tls)
    : socket_(socket), tls_(tls ? SSL_new(tls.get()) : nullptr, SSL_free) {
  if (!tls_) return;
  SSL_set_fd(tls_.get(), socket);
  SSL_set_accept_state(tls_.get());
}

bool BlockingStream::read(std::string& into, TimePoint deadline) {
  std::array<char, block_size> block{};
  while (true) {
    const long got =
        tls_ ? SSL_read(tls_.get(), block.data(), block_size) : ::recv(socket_, block.data(), block_size, 0);
    if (got > 0) {
      into.append(block.data(), got);
      return true;
    }
    if (!wait_to_repeat(got, POLLIN, deadline)) return false;
  }
}

bool BlockingStream::write(std::string_view bytes, TimePoint deadline) {
  while (!bytes.empty()) {
    const long sent =
        tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(std::min<size_t>(bytes.size(), block_size)))
             : ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent > 0) {
      bytes.remove_prefix(sent);
    } else if (!wait_to_repeat(sent, POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

bool BlockingStream::closes_within(Duration timeout) const { return wait_for(socket_, POLLRDHUP, timeout); }

bool BlockingStream::wait_to_repeat(long result, short plain_events, TimePoint deadline) {
  short events = plain_events;
  if (tls_) {
    const int reason = SSL_get_error(tls_.get(), static_cast<int>(result));
    ERR_clear_error();
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE) return false;
    events = reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  } else if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    return false;
  }
  return wait_for(socket_, events, deadline - Clock::now());
}

}  // namespace davit::http
