#include "console/console.hpp"

#include <algorithm>

#include "api/traffic.hpp"
#include "console/assets.hpp"

namespace davit::console {
namespace {

constexpr std::string_view api_prefix = "/console/api/";
constexpr Duration peer_timeout = 2s;
// A model may have to wake first.
constexpr Duration chat_timeout = 15min;
constexpr size_t max_events = 500;

const http::Headers security_headers{
    {"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"}};

void send_error(http::Responder& responder, int status, const Error& error) {
  responder.send(status, http::json_type, to_text({{"error", {{"message", error.text()}}}}), security_headers);
}

Json gateway_row(const Json& registration) {
  const api::GatewayAddress address = api::read_gateway_address(registration);
  return {{"url", address.admin_url}, {"token", address.token}};
}

}  // namespace

Console::Console(const kube::Client& client, Options options)
    : options_(std::move(options)),
      gateways_{{kube::secrets}, options_.gateways, gateway_row},
      watches_(client, options_.ns) {}

void Console::handle(const http::ServerRequest& request, http::Responder& responder) {
  const std::string_view path = request.path;
  if (path == "/console/console.js") return responder.send(200, "text/javascript", script(), security_headers);
  if (path == "/console/console.css") return responder.send(200, "text/css", style(), security_headers);
  if (!path.starts_with(api_prefix)) return responder.send(200, "text/html; charset=utf-8", page(), security_headers);

  const Result<> allowed = options_.check_admin_token(cut(request.header("authorization"), ' ').second);
  if (!allowed) return send_error(responder, 401, allowed.error());
  const std::string_view name = path.substr(api_prefix.size());
  if (name == "chat" || name == "models") return relay(request, responder);
  if (request.method != "GET") return send_error(responder, 405, {.message = "the console only reads"});
  const Result<Json> found = read(name, request);
  if (!found) return send_error(responder, found.error().code == Code::not_found ? 404 : 503, found.error());
  responder.send(200, http::json_type, to_text(*found), security_headers);
}

Result<Json> Console::read(std::string_view name, const http::ServerRequest& request) {
  if (name == "traffic") return traffic();
  const auto list = row_lists().find(name);
  if (list == row_lists().end()) return fail(Code::not_found, "the console has no such list");
  Json rows = TRY(watches_.rows(list->second, std::string(request.parameter("of"))));
  if (name != "events") return rows;
  std::ranges::stable_sort(rows.get_ref<Json::array_t&>(), std::greater(),
                           [](const Json& row) { return text_at(row, "time"); });
  if (rows.size() > max_events) rows.erase(rows.begin() + max_events, rows.end());
  return rows;
}

Result<Json> Console::traffic() {
  api::Traffic total;
  Strings answered;
  for (const Json& gateway : TRY(watches_.rows(gateways_))) {
    const auto answer =
        transport_.send({.url = fmt::format("{}{}", text_at(gateway, "url"), api::traffic_path),
                         .headers = {{std::string(api::gateway_token_header), text_at(gateway, "token")}},
                         .timeout = peer_timeout});
    if (!answer || !answer->ok()) continue;
    total.add(answer->body);
    answered.push_back(text_at(gateway, "name"));
  }
  // Two readings can be compared only if they are of the same gateways.
  Json answer = total.json();
  answer["gateways"] = join(answered, ",");
  return answer;
}

// The page may call only the origin that it came from.
void Console::relay(const http::ServerRequest& request, http::Responder& responder) const {
  const bool is_chat = request.path.ends_with("chat");
  bool has_begun = false;
  const auto pass_on = [&](const http::Response& head, std::string_view piece) -> Result<> {
    if (!std::exchange(has_begun, true)) {
      http::Headers headers = security_headers;
      for (const char* name : {"X-Davit-Replica", "X-Davit-Reason"}) headers.emplace_back(name, head.header(name));
      responder.begin(is_chat ? http::event_stream_type : http::json_type, headers);
    }
    if (!responder.write(piece)) return fail(Code::unavailable, "the browser left");
    return {};
  };
  std::stop_source cancelled;
  const std::jthread disconnect_watcher([&](const std::stop_token& done) {
    while (sleep_for(250ms, done) && !responder.caller_leaves_within(0s)) continue;
    cancelled.request_stop();
  });
  const Result<http::Response> answer =
      transport_.send({.method = is_chat ? "POST" : "GET",
                       .url = options_.inference_url + (is_chat ? "/v1/chat/completions" : "/v1/models"),
                       .headers = {{"Authorization", std::string(request.header("authorization"))},
                                   {"Content-Type", std::string(http::json_type)}},
                       .body = request.body,
                       .timeout = chat_timeout,
                       .stop = cancelled.get_token(),
                       .sink = pass_on});
  if (has_begun) return;
  if (!answer) return send_error(responder, 502, answer.error());
  responder.send(answer->status, http::json_type, answer->body, security_headers);
}

}  // namespace davit::console
