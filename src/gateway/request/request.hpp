// What the gateway keeps of a request's head. A connection reuses one, and with it the strings' memory.
#pragma once

#include <string>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "gateway/request/local_reply.hpp"
#include "http/channel.hpp"
#include "http/message.hpp"
#include "http/parser.hpp"

namespace davit::gateway {

// The protocol in which a caller is answered. All but the first are SageMaker's.
enum class Dialect : std::uint8_t { openai, sagemaker_invoke, sagemaker_stream, sagemaker_control };

struct Request {
  // Null for a request that a proxy has described to the picker.
  const http::Channel* connection = nullptr;
  // The caller's X-Request-Id, or a new one.
  std::string id;
  std::string method;
  // The path and the query.
  std::string target;
  // The header lines that go to the engine.
  std::string fields;
  std::string host;
  std::string content_type;
  std::string token;
  // All of them, if the request has AWS's signature; otherwise none.
  http::Headers signed_headers;
  std::string trace_id;
  std::string origin;
  // What any answer to it gains.
  http::Headers response_headers;
  size_t head_bytes = 0;
  Dialect dialect = Dialect::openai;
  bool keep_alive = false;
  bool is_http_1_1 = true;
  bool expects_continue = false;
  bool wants_websocket = false;
  // Whether a browser sent it on behalf of a page that is not on this machine.
  bool from_foreign_page = false;
  // Whether it shows signs of having come through a reverse proxy.
  bool is_proxied = false;
  TimePoint began;

  void start(TimePoint now);
  HttpResult<> read_head(const http::Head& head);

  // The first value of a header that goes to the engine; empty if it is absent.
  [[nodiscard]] std::string_view field(std::string_view name) const;
  // Takes the place of any that the caller sent. An empty one only removes those.
  void set_field(std::string_view name, std::string_view value);
  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  // With its question mark, or empty.
  [[nodiscard]] std::string_view query() const { return std::string_view(target).substr(path().size()); }
};

}  // namespace davit::gateway
