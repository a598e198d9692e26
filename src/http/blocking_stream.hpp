// An accepted socket, plain or TLS, for a thread that may block on it until a deadline.
#pragma once

#include <memory>
#include <string>

#include "base/files.hpp"
#include "http/tls.hpp"

struct ssl_st;

namespace davit::http {

class BlockingStream {
 public:
  // `socket` is borrowed and must be non-blocking. With a TLS context, the first read performs the handshake.
  BlockingStream(int socket, const TlsContext& tls);

  // Appends at least one byte. False when the peer closed or the deadline passed.
  bool read(std::string& into, TimePoint deadline);
  bool write(std::string_view bytes, TimePoint deadline);
  // Waits up to `timeout` for the peer to close.
  [[nodiscard]] bool closes_within(Duration timeout) const;

 private:
  // After a call that returned `result`, waits until repeating it can make progress.
  bool wait_to_repeat(long result, short plain_events, TimePoint deadline);

  int socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace davit::http
