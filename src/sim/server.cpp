#include "sim/server.hpp"

#include <algorithm>
#include <array>

#include "base/encoding.hpp"

namespace davit::sim {
namespace {

constexpr auto prompt_routes = std::to_array<std::string_view>(
    {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/invocations", "/tokenize"});

void send_json(http::Responder& responder, int status, const Json& body) {
  responder.send(status, http::json_type, to_text(body));
}

Json error_body(int status, std::string_view type, std::string_view message) {
  return {{"error", {{"message", message}, {"type", type}, {"param", nullptr}, {"code", status}}}};
}

void refuse(http::Responder& responder, int status, std::string_view type, std::string_view message) {
  send_json(responder, status, error_body(status, type, message));
}

// A stream has had its status by then, so the error is its last event.
void report_failed_transfer(http::Responder& responder, const Error& error, bool is_streamed) {
  const Json body = error_body(500, "InternalServerError", error.message);
  if (!is_streamed) return send_json(responder, 500, body);
  responder.write(fmt::format("data: {}\n\ndata: [DONE]\n\n", to_text(body)));
}

void answer_for_adapter(http::Responder& responder, const Adapters::Answer& answer, bool is_sglang) {
  const bool is_done = answer.status == 200;
  if (is_sglang) return send_json(responder, answer.status, {{"success", is_done}, {"error_message", answer.message}});
  if (is_done) return responder.send(200, "text/plain", "Success");
  const std::string_view type = answer.status == 400 ? "InvalidUserInput" : "InternalServerError";
  refuse(responder, answer.status, answer.status == 404 ? "NotFoundError" : type, answer.message);
}

Json list_of_models(const ServerOptions& options, Json::array_t adapters) {
  const Json model{{"id", options.model}, {"object", "model"},
                   {"created", 0},        {"owned_by", options.adapters.owner},
                   {"parent", nullptr},   {"max_model_len", options.lengths.context_tokens}};
  adapters.insert(adapters.begin(), model);
  return {{"object", "list"}, {"data", adapters}};
}

Api api_of(std::string_view path, const Json& body) {
  if (path == "/v1/chat/completions") return Api::chat;
  if (path == "/v1/responses") return Api::responses;
  return path != "/v1/completions" && body.contains("messages") ? Api::chat : Api::completions;
}

}  // namespace

void answer_health_checks(const http::ServerRequest& request, http::Responder& responder) {
  if (request.path == "/health" || request.path == "/health_generate" || request.path == "/ping") {
    return responder.send(200, "text/plain", "");
  }
  send_json(responder, 404, {{"detail", "Not Found"}});
}

Server::Server(http::Listener listener, ServerOptions options, LiveEngine& engine, Connector* connector)
    : options_(std::move(options)),
      address_(listener.address.text()),
      ready_at_(Clock::now() + options_.load_time),
      adapters_(options_.adapters, options_.model),
      engine_(engine),
      connector_(connector),
      server_(std::move(listener), std::bind_front(&Server::handle, this),
              {.max_body_bytes = size_t{64} << 20, .max_connections = 4096}) {}

void Server::handle(const http::ServerRequest& request, http::Responder& responder) {
  const std::string& path = request.path;
  if (Clock::now() < ready_at_) return refuse(responder, 503, "ServiceUnavailableError", "the model is loading");
  if (path == "/health" || path == "/ping") return responder.send(200, "text/plain", "");
  if (path == "/metrics") return responder.send(200, metrics::content_type, metrics_page());
  if (path.starts_with("/v1") && !options_.key.empty() && request.header("authorization") != "Bearer " + options_.key) {
    return send_json(responder, 401, {{"error", "Unauthorized"}});
  }
  if (path == "/v1/models") return send_json(responder, 200, list_of_models(options_, adapters_.list()));
  if (const auto answer = request.method == "POST" ? adapters_.handle(path, request.body) : std::nullopt) {
    return answer_for_adapter(responder, *answer, adapters_.is_sglang());
  }
  if (std::ranges::count(prompt_routes, path) == 0) return send_json(responder, 404, {{"detail", "Not Found"}});
  if (request.method != "POST") return send_json(responder, 405, {{"detail", "Method Not Allowed"}});
  const Result<> handled = handle_prompt(request, responder);
  if (failed_with(handled, Code::not_found)) return refuse(responder, 404, "NotFoundError", handled.error().message);
  if (!handled) refuse(responder, 400, "BadRequestError", handled.error().message);
}

Result<> Server::handle_prompt(const http::ServerRequest& request, http::Responder& responder) {
  const Json body = TRY(parse_json(request.body));
  const bool is_named_in_header = request.path == "/invocations" && !adapters_.is_sglang();
  const std::string_view model =
      is_named_in_header ? request.header("x-amzn-sagemaker-adapter-identifier") : text_at(body, "model");
  const Api api = api_of(request.path, body);
  const bool may_transfer = connector_ != nullptr && request.path != "/tokenize";
  const std::unique_ptr<Transfer> transfer = may_transfer ? TRY(connector_->begin(body)) : std::make_unique<Transfer>();
  const std::string adapter = TRY(adapters_.find(model));
  if (request.path == "/tokenize") {
    const std::vector<std::uint32_t> tokens = TRY(tokenize(api, body));
    send_json(responder, 200,
              {{"count", tokens.size()}, {"max_model_len", options_.lengths.context_tokens}, {"tokens", tokens}});
    return {};
  }
  Completion completion = TRY(read_completion(api, body, options_.lengths));
  const std::string_view request_id = request.header("x-request-id");
  const Result<> completed =
      complete(completion, *transfer,
               {.request_id = request_id.empty() ? random_uuid() : std::string(request_id),
                .model = adapter.empty() ? options_.model : std::string(model),
                .fingerprint = adapter.empty() ? address_ : fmt::format("{} {}", address_, adapter)},
               responder);
  if (!completed) report_failed_transfer(responder, completed.error(), completion.streamed);
  return {};
}

Result<> Server::complete(Completion& completion, Transfer& transfer, ResponseBuilder::Names names,
                          http::Responder& responder) {
  auto generation = std::make_unique<LiveEngine::Generation>(engine_);
  ResponseBuilder answer(completion, std::move(names));
  if (completion.streamed) {
    responder.begin(http::event_stream_type);
    responder.write(answer.begin());
  }
  TRY(transfer.prepare(completion, responder));
  generation->start(completion.job, completion.finish_reason());
  while (!answer.is_complete()) {
    const std::uint64_t ready = generation->await_more_than(answer.tokens(), hang_up_check_interval);
    if (responder.caller_leaves_within(0s)) return {};
    std::string events;
    while (answer.tokens() < ready) events += answer.add_token();
    if (completion.streamed && !responder.write(events)) return {};
  }
  const std::uint64_t cached_tokens = completion.reported_cached_tokens.value_or(generation->cached_tokens());
  Json whole = TRY(transfer.finish(std::move(generation), responder));
  if (completion.streamed) {
    responder.write(answer.end(cached_tokens));
  } else {
    whole.update(answer.whole(cached_tokens));
    send_json(responder, 200, whole);
  }
  return {};
}

std::string Server::metrics_page() const {
  const metrics::Labels labels{{"engine", "0"}, {"model_name", options_.model}};
  metrics::TextEncoder page;
  engine_.write_metrics(page, labels);
  if (connector_ != nullptr) connector_->write_metrics(page, labels);
  return page.text();
}

}  // namespace davit::sim
