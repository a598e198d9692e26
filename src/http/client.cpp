#include "http/client.hpp"

#include <curl/curl.h>

#include <array>

#include "base/quantity.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "http/address.hpp"

namespace davit::http {
namespace {

constexpr size_t max_buffered_body = size_t{256} << 20;
constexpr long file_buffer_bytes = 256 << 10;
constexpr Duration connect_timeout = 10s;

// The state of one call, which libcurl's callbacks fill.
struct Transfer {
  const Request& request;
  Response response;
  Result<> outcome;
  TimePoint deadline = Clock::now() + request.timeout;

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      response = {.status = parse_number<int>(cut(line, ' ').second.substr(0, 3)).value_or(0)};
    } else if (const auto [name, value] = cut(line, ':'); !value.empty()) {
      response.headers.emplace_back(name, trim(value));
    }
  }

  Result<> take_body(std::string_view piece) {
    if (request.sink && response.ok()) {
      TRY(request.sink(response, piece));
      deadline = Clock::now() + request.timeout;
      return {};
    }
    if (response.body.size() > max_buffered_body) {
      return fail(Code::too_large, "the answer is over the limit of {}", format_bytes(max_buffered_body));
    }
    response.body += piece;
    return {};
  }
};

size_t on_header(char* data, size_t /*unit*/, size_t size, void* transfer) {
  static_cast<Transfer*>(transfer)->take_header({data, size});
  return size;
}

size_t on_body(char* data, size_t /*unit*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.outcome = transfer.take_body({data, size});
  return transfer.outcome ? size : 0;
}

std::string first_set(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (std::string value = environment(name); !value.empty()) return value;
  }
  return {};
}

// A URL's path and query may hold signatures, so errors name only the server.
std::string server_of(const std::string& url) {
  const auto parsed = parse_url(url);
  return parsed ? parsed->address.text() : "the server";
}

}  // namespace

// A handle and its open connections. The multi interface is what lets another thread interrupt a call.
class Client::Session {
 public:
  explicit Session(const ClientOptions& options) : is_local_(!options.local_socket.empty()) {
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, fmt::format("davit/{}", version()).c_str());
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(connect_timeout / 1s));
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HTTP_VERSION, options.http2_only ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE : CURL_HTTP_VERSION_1_1);
    if (!options.use_proxy) set(CURLOPT_NOPROXY, "*");
    if (is_local_) set(CURLOPT_ABSTRACT_UNIX_SOCKET, options.local_socket.c_str());
    if (options.is_for_files) set(CURLOPT_BUFFERSIZE, file_buffer_bytes);
    configure_tls(options);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    curl_easy_cleanup(easy_);
    curl_multi_cleanup(multi_);
  }

  Result<Response> send(const Request& request) {
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                               curl_slist_free_all);
    for (const auto& [name, value] : request.headers) {
      const std::string line = fmt::format("{}: {}", name, value);
      if (line.find_first_of("\r\n") != std::string::npos) {
        return fail(Code::invalid, "the value for the header {} holds a line break", name);
      }
      curl_slist_append(headers.get(), line.c_str());
    }
    Transfer transfer{.request = request};
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_FORBID_REUSE, is_local_ || header_value(request.headers, "connection") == "close" ? 1L : 0L);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEDATA, &transfer);
    set_method(request);

    curl_multi_add_handle(multi_, easy_);
    const Result<> ran = run(transfer);
    curl_multi_remove_handle(multi_, easy_);
    TRY(transfer.outcome);
    TRY(ran);
    const char* redirect = nullptr;
    curl_easy_getinfo(easy_, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    return std::move(transfer.response);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }

  void set_pem(CURLoption option, const std::string& pem) {
    curl_blob blob{.data = const_cast<char*>(pem.data()), .len = pem.size(), .flags = CURL_BLOB_COPY};
    if (!pem.empty()) set(option, &blob);
  }

  void configure_tls(const ClientOptions& options) {
    set_pem(CURLOPT_SSLCERT_BLOB, options.certificate);
    set_pem(CURLOPT_SSLKEY_BLOB, options.key);
    set(CURLOPT_SSL_VERIFYPEER, options.verify_peer ? 1L : 0L);
    set(CURLOPT_SSL_VERIFYHOST, options.verify_peer && options.verify_name ? 2L : 0L);
    if (!options.authority.empty()) {
      set_pem(CURLOPT_CAINFO_BLOB, options.authority);
      set(CURLOPT_CAINFO, nullptr);
      set(CURLOPT_CAPATH, nullptr);
      return;
    }
    const std::string bundle = first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
    const std::string folder = environment("SSL_CERT_DIR");
    if (!bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    if (!folder.empty()) set(CURLOPT_CAPATH, folder.c_str());
  }

  void set_method(const Request& request) {
    set(CURLOPT_HTTPGET, 1L);
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.method == "HEAD") {
      set(CURLOPT_NOBODY, 1L);
    } else if (request.method != "GET") {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      set(CURLOPT_POSTFIELDS, request.body.data());
    }
  }

  Result<> run(const Transfer& transfer) {
    const Request& request = transfer.request;
    const std::stop_callback interrupt(request.stop, [this] { curl_multi_wakeup(multi_); });
    error_[0] = '\0';
    for (int running = 0; curl_multi_perform(multi_, &running) == CURLM_OK && running > 0;) {
      if (request.stop.stop_requested()) return fail(Code::unavailable, "the call was cancelled");
      const Duration left = transfer.deadline - Clock::now();
      if (left <= 0s) {
        return fail(Code::unavailable, "{} did not answer within {}", server_of(request.url),
                    format_duration(request.timeout));
      }
      curl_multi_poll(multi_, nullptr, 0, static_cast<int>(std::min<Duration>(left, 1min) / 1ms) + 1, nullptr);
    }
    int queued = 0;
    const CURLMsg* message = curl_multi_info_read(multi_, &queued);
    return explain(message == nullptr ? CURLE_FAILED_INIT : message->data.result, server_of(request.url));
  }

  Result<> explain(CURLcode code, const std::string& server) const {
    const std::string_view reason = error_[0] == '\0' ? curl_easy_strerror(code) : error_.data();
    switch (code) {
      case CURLE_OK: return {};
      case CURLE_COULDNT_CONNECT: return fail(Code::unavailable, "cannot connect to {}", server);
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE: return fail(Code::denied, "cannot trust {}: {}", server, reason);
      case CURLE_URL_MALFORMAT:
      case CURLE_UNSUPPORTED_PROTOCOL: return fail(Code::invalid, "cannot call {}: {}", server, reason);
      default: return fail(Code::unavailable, "the call to {} failed: {}", server, reason);
    }
  }

  // libcurl never reuses a connection to an abstract socket, but would keep it open, and with it a thread of the
  // server.
  bool is_local_;
  CURL* easy_ = curl_easy_init();
  CURLM* multi_ = curl_multi_init();
  std::array<char, CURL_ERROR_SIZE> error_{};
};

Client::Client(ClientOptions options) : options_(std::move(options)) {
  static std::once_flag initialised;
  std::call_once(initialised, curl_global_init, CURL_GLOBAL_DEFAULT);
}

Client::~Client() = default;

Result<Response> Client::send(const Request& request) const {
  std::unique_ptr<Session> session;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    session = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!session) session = std::make_unique<Session>(options_);
  Result<Response> response = session->send(request);
  // The retry should not meet the same machine behind a load balancer.
  if (options_.is_for_files && response && response->status >= 400) return response;
  const size_t max_idle_sessions = options_.is_for_files ? 16 : 4;
  if (const std::scoped_lock lock(mutex_); idle_.size() < max_idle_sessions) idle_.push_back(std::move(session));
  return response;
}

}  // namespace davit::http
