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
  // For a stream that a client has opened on `outer`, whose peer and security it has. It may outlive that.
  Channel(EventLoop& loop, std::shared_ptr<Http2Stream> accepted, const Channel& outer);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  Task<Io> connect(const SocketAddress& address, const UpstreamTls& tls, Duration timeout, int max_descriptor);
  void connect(std::shared_ptr<Http2Stream> stream) { Connection::connect(std::move(stream)); }
  // Why the server's TLS was not accepted; empty if that is not what failed.
  [[nodiscard]] std::string_view handshake_error() const { return handshake_error_; }

  Task<Io> read(Buffer& into, Duration timeout, size_t expected = 0) {
    if (optional_tls_) return read_first(into, timeout);
    return session_ ? decrypt(into, timeout) : Connection::read(into, timeout, expected);
  }
  Task<Io> write(std::span<std::string_view> pieces, Duration timeout) {
    return session_ ? encrypt(pieces, timeout) : Connection::write(pieces, timeout);
  }

  [[nodiscard]] bool is_tls() const { return session_ || outer_session_; }
  [[nodiscard]] Security security() const;
  [[nodiscard]] const Address& peer() const;

  void close_together_with(Channel* other) { Connection::close_together_with(other); }

  using Connection::abort;
  using Connection::close;
  using Connection::expire_at;
  using Connection::expiry;
  using Connection::finish_writing;
  using Connection::has_expired;
  using Connection::is_open;
  using Connection::is_quiet;
  using Connection::pause;
  using Connection::waker;

 private:
  struct FreeSession {
    void operator()(ssl_st* session) const;
  };
  using Session = std::unique_ptr<ssl_st, FreeSession>;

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
  Session session_;
  Session outer_session_;
  // Asked for when it is first needed.
  mutable std::optional<Address> peer_;
  // Records that OpenSSL has yet to read, and those it has written.
  Buffer incoming_;
  Buffer outgoing_;
  bool is_reading_ = false;
  // It stays set after a write that did not finish.
  bool is_writing_ = false;
  std::string_view handshake_error_;
};

}  // namespace davit::http
