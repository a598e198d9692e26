#include "gateway/request/request.hpp"

#include <algorithm>

#include "aws/signature.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"
#include "gateway/request/headers.hpp"
#include "http/address.hpp"
#include "http/header_edits.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_id_bytes = 128;

// Some engines refuse an id that is not a UUID. Each thread draws one, and counts in its last twelve digits.
void write_new_id(std::string& id) {
  thread_local const std::string drawn = random_uuid();
  thread_local std::uint64_t count = 0;
  id = drawn;
  ++count;
  for (size_t i = 0; i < 12; ++i) id[id.size() - 1 - i] = "0123456789abcdef"[(count >> (4 * i)) & 15];
}

bool is_usable_id(std::string_view id) {
  return !id.empty() && id.size() <= max_id_bytes &&
         std::ranges::all_of(id, [](char c) { return c > ' ' && c <= '~'; });
}

bool is_local(std::string_view url) {
  const auto parsed = http::parse_url(url);
  return parsed && http::is_loopback(parsed->address.host);
}

// A page that has pointed its own name at loopback sends no Origin with a GET, but its Host gives it away.
bool is_from_foreign_page(const http::Head& head) {
  if (const std::string_view origin = head.value("origin"); !origin.empty()) return !is_local(origin);
  if (!head.value("user-agent").starts_with("Mozilla/")) return false;
  return head.value("sec-fetch-site") == "cross-site" || !is_local(fmt::format("http://{}", head.value("host")));
}

Dialect dialect_of(std::string_view path, const http::Head& head) {
  if (path == "/" && !head.value("x-amz-target").empty()) return Dialect::sagemaker_control;
  if (!path.starts_with("/endpoints/")) return Dialect::openai;
  return path.ends_with("/invocations-response-stream") ? Dialect::sagemaker_stream : Dialect::sagemaker_invoke;
}

}  // namespace

void Request::start(TimePoint now) {
  began = now;
  write_new_id(id);
  for (std::string* text : {&method, &target, &fields, &host, &content_type, &token, &trace_id, &origin}) text->clear();
  signed_headers.clear();
  response_headers.clear();
  dialect = Dialect::openai;
  keep_alive = expects_continue = wants_websocket = false;
}

std::string_view Request::field(std::string_view name) const {
  for (std::string_view rest = fields; rest.size() > name.size(); rest = cut(rest, '\n').second) {
    if (rest[name.size()] == ':' && equal_ignoring_case(rest.substr(0, name.size()), name)) {
      return trim(cut(rest.substr(name.size() + 1), '\r').first);
    }
  }
  return {};
}

void Request::set_field(std::string_view name, std::string_view value) {
  http::remove_header(name, fields);
  if (!value.empty()) append(fields, {name, ": ", value, "\r\n"});
}

HttpResult<> Request::read_head(const http::Head& head) {
  method = head.method;
  target = head.target;
  is_http_1_1 = head.is_http_1_1;
  keep_alive = head.keep_alive && is_http_1_1;
  // nginx adds no header unless it is told to, but before 1.29.7 it speaks HTTP/1.0.
  is_proxied = !is_http_1_1;
  int hosts = 0;
  int types = 0;
  int adapters = 0;
  bool may_be_browser = false;
  bool is_signed = false;
  dialect = dialect_of(path(), head);
  for (const auto& [name, value] : head.fields) {
    const auto is = [&name](std::string_view other) {
      return name.size() == other.size() && equal_ignoring_case(name, other);
    };
    if (is("host") && ++hosts == 1) host = value;
    if (is("authorization") && value.starts_with(aws::signature_scheme)) is_signed = true;
    if (is("content-type") && ++types == 1) content_type = value;
    if (is(adapter_header)) ++adapters;
    if (is("origin")) origin = value;
    if (is("x-forwarded-for") || is("x-forwarded-proto") || is("x-real-ip") || is("forwarded") || is("via")) {
      is_proxied = true;
    }
    if (is("upgrade")) wants_websocket = method == "GET" && equal_ignoring_case(value, "websocket");
    if (is("expect")) expects_continue = is_http_1_1;
    if (is("x-request-id") && is_usable_id(value)) id = value;
    if (is("traceparent")) trace_id = cut(cut(value, '-').second, '-').first;
    if (is("origin") || (is("user-agent") && value.starts_with("Mozilla/"))) may_be_browser = true;
    if (is("authorization") && equal_ignoring_case(cut(value, ' ').first, "bearer")) {
      token = trim(cut(value, ' ').second);
    }
    if ((is("x-api-key") || is("api-key")) && token.empty()) token = value;
  }
  if (hosts > 1 || (hosts == 0 && is_http_1_1)) {
    return refuse(400, "malformed_request", "a request needs exactly one Host header");
  }
  // An engine might read the other one.
  if (types > 1 || adapters > 1) {
    return refuse(400, "malformed_request", "a request may name only one {}", types > 1 ? "Content-Type" : "adapter");
  }
  from_foreign_page = may_be_browser && is_from_foreign_page(head);
  copy_request_fields(head, fields);
  for (size_t i = 0; is_signed && i < head.fields.size(); ++i) {
    signed_headers.emplace_back(head.fields[i].name, head.fields[i].value);
  }
  if (dialect == Dialect::sagemaker_stream && field("accept").empty() && !field("x-amzn-sagemaker-accept").empty()) {
    append(fields, {"Accept: ", head.value("x-amzn-sagemaker-accept"), "\r\n"});
  }
  return {};
}

}  // namespace davit::gateway
