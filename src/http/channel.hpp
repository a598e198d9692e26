// A connection that is read and written in the clear whether or not it carries TLS.
#pragma once

#include "http/connection.hpp"
#include "http/tls.hpp"

struct ssl_st;

namespace davit::http {

class Channel : private Connection {
 public:
  // All empty for a plain connection.
  struct Security {
    std::string_view protocol;
    std::string_view cipher;
    std::string_view server_name;
  };

  // Not yet connected.
  explicit Channel(EventLoop& loop);
  // The handshake happens within the first read, and its timeout.
  Channel(EventLoop& loop, Descriptor accepted, DownstreamTls tls);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  Task<Io> connect(const SocketAddress& address, const UpstreamTls& tls, Duration timeout, int max_descriptor);
  // Why the server's TLS was not accepted; empty if that is not what failed.
  [[nodiscard]] std::string_view handshake_error() const { return handshake_error_; }

  Task<Io> read(Buffer& into, Duration timeout, size_t expected = 0) {
    if (optional_tls_) return read_first(into, timeout);
    return session_ ? decrypt(into, timeout) : Connection::read(into, timeout, expected);
  }
  Task<Io> write(std::span<std::string_view> pieces, Duration timeout) {
    return session_ ? encrypt(pieces, timeout) : Connection::write(pieces, timeout);
  }

  [[nodiscard]] Security security() const;

  void close_together_with(Channel* other) { Connection::close_together_with(other); }

  using Connection::abort;
  using Connection::close;
  using Connection::finish_writing;
  using Connection::is_open;
  using Connection::is_quiet;
  using Connection::pause;
  using Connection::peer;
  using Connection::waker;

 private:
  void make_session(const TlsContext& context);
  void begin_tls(const TlsContext& context);
  Task<Io> handshake(Duration timeout);
  Task<Io> read_first(Buffer& into, Duration timeout);
  Task<Io> decrypt(Buffer& into, Duration timeout);
  Task<Io> encrypt(std::span<std::string_view> pieces, Duration timeout);
  Task<Io> flush(Duration timeout);
  void check_for_close_notify();

  // Set until the first byte tells whether the client speaks TLS.
  TlsContext optional_tls_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  // Records that OpenSSL has yet to read, and those it has written.
  Buffer incoming_;
  Buffer outgoing_;
  bool is_reading_ = false;
  std::string_view handshake_error_;
};

}  // namespace davit::http
