#include "sim/server.hpp"

#include "routing/fingerprint.hpp"

namespace davit::sim {
namespace {

constexpr std::int64_t max_output_tokens = 1'000'000;
constexpr Duration hang_up_check_interval = 50ms;

void refuse(http::Responder& responder, int status, std::string_view message) {
  const Json error{
      {"message", message}, {"type", status < 500 ? "invalid_request_error" : "server_error"}, {"code", status}};
  responder.send(status, http::json_type, to_text({{"error", error}}));
}

// The shapes of one answer, for chat or for plain completion.
struct Answer {
  bool chat = false;
  Json common;

  [[nodiscard]] Json with(const std::string& text, bool streamed, bool last) const {
    Json choice{{"index", 0}, {"finish_reason", last ? Json("length") : Json()}};
    if (chat) {
      choice[streamed ? "delta" : "message"] = {{"role", "assistant"}, {"content", text}};
    } else {
      choice["text"] = text;
    }
    Json answer = common;
    const char* chat_object = streamed ? "chat.completion.chunk" : "chat.completion";
    answer.update({{"object", chat ? chat_object : "text_completion"}, {"choices", Json::array({choice})}});
    return answer;
  }
};

Job job_for(std::string_view prompt, std::string_view context, std::uint64_t output_tokens) {
  constexpr size_t block_bytes = Profile().block_tokens * routing::bytes_per_token;
  Job job{.prompt_tokens = std::max<size_t>(prompt.size() / routing::bytes_per_token, 1),
          .output_tokens = output_tokens};
  for (std::uint64_t chain = routing::hash(context); prompt.size() >= block_bytes; prompt.remove_prefix(block_bytes)) {
    chain = routing::hash(prompt.substr(0, block_bytes), chain);
    job.blocks.push_back(chain);
  }
  return job;
}

std::string token_text(std::uint64_t number) { return fmt::format("{}{}", number == 1 ? "" : " ", number); }

std::string event(const Json& data) { return fmt::format("data: {}\n\n", to_text(data)); }

}  // namespace

Server::Server(http::Listener listener, ServerOptions options)
    : options_(std::move(options)),
      address_(listener.address.text()),
      ready_at_(Clock::now() + options_.load_time),
      engine_(options_.profile),
      server_(std::move(listener), std::bind_front(&Server::handle, this),
              {.max_body_bytes = size_t{64} << 20, .max_connections = 4096}) {}

void Server::handle(const http::Incoming& request, http::Responder& responder) {
  const std::string& path = request.path;
  if (Clock::now() < ready_at_) return refuse(responder, 503, "the model is loading");
  if (path == "/health" || path == "/ping") return responder.send(200, "text/plain", "");
  if (path == "/metrics") return responder.send(200, metrics::content_type, engine_.metrics_page(options_.model));
  if (path == "/v1/models") {
    const Json model{{"id", options_.model}, {"object", "model"}, {"created", 0}, {"owned_by", "davit"}};
    return responder.send(200, http::json_type, to_text({{"object", "list"}, {"data", Json::array({model})}}));
  }
  if (request.method != "POST" ||
      (path != "/v1/chat/completions" && path != "/v1/completions" && path != "/invocations")) {
    return refuse(responder, 404, "there is no such route");
  }
  const Result<Json> body = parse_json(request.body);
  if (!body) return refuse(responder, 400, body.error().message);
  if (const std::string model = text_at_or(*body, "model", options_.model); model != options_.model) {
    return refuse(responder, 404, fmt::format("this engine serves {}, not {}", options_.model, model));
  }
  complete(*body, request.header("x-request-id"), responder);
}

void Server::complete(const Json& body, std::string_view request_id, http::Responder& responder) {
  const bool chat = at(body, "messages").is_array();
  const Json& prompt = at(body, chat ? "messages" : "prompt");
  if (prompt.is_null()) return refuse(responder, 400, "give messages or a prompt");
  const std::int64_t wanted = integer_at(
      body, "max_completion_tokens", integer_at(body, "max_tokens", static_cast<std::int64_t>(options_.output_tokens)));
  if (wanted < 1 || wanted > max_output_tokens) {
    return refuse(responder, 400, fmt::format("max_tokens must be from 1 to {}", max_output_tokens));
  }
  const auto total = static_cast<std::uint64_t>(wanted);
  Job job = job_for(plain_text(prompt), to_text(at(body, "tools")) + text_at(body, "cache_salt"), total);
  const std::uint64_t prompt_tokens = job.prompt_tokens;
  LiveEngine::Generation generation(engine_, std::move(job));
  // As vLLM does, it names an answer after its request.
  const std::string id = request_id.empty() ? std::to_string(generation.id()) : std::string(request_id);
  const Answer answer{chat,
                      {{"id", "sim-" + id},
                       {"model", options_.model},
                       {"created", WallClock::to_time_t(WallClock::now())},
                       {"system_fingerprint", address_}}};
  const bool streamed = flag_at(body, "stream");
  if (streamed) responder.begin(http::event_stream_type);
  std::string text;
  for (std::uint64_t sent = 0; sent < total;) {
    const std::uint64_t ready = generation.await_more_than(sent, hang_up_check_interval);
    if (responder.caller_leaves_within(0s)) return;
    while (sent < ready) {
      const std::string token = token_text(++sent);
      text += streamed ? event(answer.with(token, true, sent == total)) : token;
    }
    if (streamed && !responder.write(std::exchange(text, {}))) return;
  }

  Json last = answer.with(text, streamed, true);
  last["usage"] = {{"prompt_tokens", prompt_tokens},
                   {"completion_tokens", total},
                   {"total_tokens", prompt_tokens + total},
                   {"prompt_tokens_details", {{"cached_tokens", generation.cached_tokens()}}}};
  if (!streamed) return responder.send(200, http::json_type, to_text(last));
  last["choices"] = Json::array();
  if (flag_at(body, "stream_options.include_usage")) responder.write(event(last));
  responder.write("data: [DONE]\n\n");
}

}  // namespace davit::sim
