#include "http/channel.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace davit::http {
namespace {

constexpr size_t record_size = size_t{16} << 10;

int read_buffer(BIO* bio, char* data, size_t size, size_t* taken) {
  auto& buffer = *static_cast<Buffer*>(BIO_get_data(bio));
  *taken = buffer.view().copy(data, size);
  buffer.drop_front(*taken);
  buffer.free_if_empty();
  BIO_clear_retry_flags(bio);
  if (*taken == 0) BIO_set_retry_read(bio);
  return *taken > 0 ? 1 : 0;
}

int write_buffer(BIO* bio, const char* data, size_t size, size_t* written) {
  static_cast<Buffer*>(BIO_get_data(bio))->append({data, size});
  *written = size;
  return 1;
}

// OpenSSL's own memory BIO never shrinks, where a Buffer holds nothing while a stream is idle.
BIO* bio_over(Buffer& buffer) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "davit buffer");
    BIO_meth_set_read_ex(made, read_buffer);
    BIO_meth_set_write_ex(made, write_buffer);
    BIO_meth_set_ctrl(made, [](BIO* /*bio*/, int command, long /*number*/, void* /*data*/) {
      return command == BIO_CTRL_FLUSH ? 1L : 0L;
    });
    return made;
  }();
  BIO* bio = BIO_new(method);
  BIO_set_data(bio, &buffer);
  BIO_set_init(bio, 1);
  return bio;
}

}  // namespace

void Channel::FreeSession::operator()(ssl_st* session) const { SSL_free(session); }

Channel::Channel(EventLoop& loop) : Connection(loop) {}

Channel::Channel(EventLoop& loop, std::shared_ptr<Http2Stream> accepted, const Channel& outer)
    : Connection(loop), peer_(outer.peer()) {
  Connection::connect(std::move(accepted));
  if (outer.session_ && SSL_up_ref(outer.session_.get()) == 1) outer_session_.reset(outer.session_.get());
}

Channel::Channel(EventLoop& loop, Descriptor accepted, DownstreamTls tls) : Connection(loop, std::move(accepted)) {
  if (tls.is_required) {
    begin_tls(tls.context);
  } else {
    optional_tls_ = std::move(tls.context);
  }
}

Task<Io> Channel::connect(const SocketAddress& address, const UpstreamTls& tls, Duration timeout, int max_descriptor) {
  const Io connected = co_await Connection::connect(address, timeout, max_descriptor);
  if (connected != Io::ok || !tls.context) co_return connected;
  make_session(tls.context);
  if (!session_) co_return Io::exhausted;
  SSL_set_connect_state(session_.get());
  if (!tls.host.empty()) SSL_set1_host(session_.get(), tls.host.c_str());
  if (!tls.host.empty() && !is_ip_address(tls.host)) SSL_set_tlsext_host_name(session_.get(), tls.host.c_str());
  co_return co_await handshake(timeout);
}

Task<Io> Channel::handshake(Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  while (true) {
    const int state = SSL_get_error(session_.get(), SSL_do_handshake(session_.get()));
    ERR_clear_error();
    if (state != SSL_ERROR_NONE && state != SSL_ERROR_WANT_READ) {
      const long verified = SSL_get_verify_result(session_.get());
      const bool is_untrusted = verified != X509_V_OK && SSL_get_verify_mode(session_.get()) != SSL_VERIFY_NONE;
      handshake_error_ = is_untrusted ? X509_verify_cert_error_string(verified) : "it does not speak TLS 1.2 or later";
      co_return Io::closed;
    }
    Io outcome = co_await flush(timeout);
    if (outcome != Io::ok || state == SSL_ERROR_NONE) co_return outcome;
    outcome = co_await Connection::read(incoming_, deadline - Clock::now());
    if (outcome != Io::ok) co_return outcome;
  }
}

void Channel::make_session(const TlsContext& context) {
  session_.reset(SSL_new(context.get()));
  if (!session_) return close();
  SSL_set_bio(session_.get(), bio_over(incoming_), bio_over(outgoing_));
}

void Channel::begin_tls(const TlsContext& context) {
  make_session(context);
  if (!session_) return;
  SSL_set_accept_state(session_.get());
  on_unexpected_input([this] { check_for_close_notify(); });
}

// The closing alert is a courtesy, so it is sent only if that takes no waiting.
Channel::~Channel() {
  if (!session_ || is_writing_ || SSL_is_init_finished(session_.get()) == 0) return;
  SSL_shutdown(session_.get());
  ERR_clear_error();
  send_if_possible(outgoing_.view());
}

Channel::Security Channel::security() const {
  if (!is_tls()) return {};
  const SSL* session = session_ ? session_.get() : outer_session_.get();
  const char* name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  return {SSL_get_version(session), SSL_get_cipher_name(session), name == nullptr ? "" : name};
}

const Address& Channel::peer() const {
  if (!peer_) peer_ = Connection::peer();
  return *peer_;
}

Task<Io> Channel::read_first(Buffer& into, Duration timeout) {
  constexpr char handshake_record = 0x16;
  const Io outcome = co_await Connection::read(into, timeout);
  const TlsContext context = std::move(optional_tls_);
  if (outcome != Io::ok || into.view().front() != handshake_record) co_return outcome;
  incoming_.append(into.view());
  into.clear();
  begin_tls(context);
  if (!session_) co_return Io::closed;
  co_return co_await decrypt(into, timeout);
}

// After the handshake another coroutine may be writing, so what reading has to say goes with the next write.
Task<Io> Channel::decrypt(Buffer& into, Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  const size_t before = into.size();
  while (true) {
    const bool is_handshake = SSL_is_init_finished(session_.get()) == 0 && !is_writing_;
    size_t count = 0;
    while (SSL_read_ex(session_.get(), into.prepare(record_size).data(), record_size, &count) == 1) into.commit(count);
    const bool wants_more = SSL_get_error(session_.get(), 0) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    into.free_if_empty();
    Io outcome = Io::ok;
    if (is_handshake) outcome = co_await flush(timeout);
    if (!wants_more || outgoing_.size() > record_size) close();
    if (into.size() > before) co_return Io::ok;
    is_reading_ = true;
    if (outcome == Io::ok) outcome = co_await Connection::read(incoming_, deadline - Clock::now());
    is_reading_ = false;
    if (outcome != Io::ok) co_return outcome;
  }
}

Task<Io> Channel::encrypt(std::span<std::string_view> pieces, Duration timeout) {
  // Joined, a token and its framing make one record and not three.
  Buffer plain;
  for (const std::string_view piece : pieces) plain.append(piece);
  size_t count = 0;
  if (!plain.empty() && SSL_write_ex(session_.get(), plain.view().data(), plain.size(), &count) != 1) {
    ERR_clear_error();
    co_return Io::closed;
  }
  plain.clear();
  co_return co_await flush(timeout);
}

// Some clients hang up with TLS's closing alert, and leave the socket open until they get the server's.
void Channel::check_for_close_notify() {
  // A read that is letting others have a turn would never learn of the bytes taken here.
  if (is_reading_ || !incoming_.empty() || !outgoing_.empty() || SSL_is_init_finished(session_.get()) == 0) return;
  read_if_possible(incoming_);
  char next = 0;
  const int peeked = SSL_peek(session_.get(), &next, 1);
  if (peeked <= 0 && SSL_get_error(session_.get(), peeked) != SSL_ERROR_WANT_READ) close();
  ERR_clear_error();
}

Task<Io> Channel::flush(Duration timeout) {
  Buffer records;
  records.swap(outgoing_);
  std::array pieces{records.view()};
  is_writing_ = true;
  const Io outcome = co_await Connection::write(pieces, timeout);
  is_writing_ = outcome != Io::ok;
  co_return outcome;
}

}  // namespace davit::http
