// Both ends of the gateway benchmark, each on one thread, so that the proxy between them has a core to itself.
//
//   bench_peer engine [HOST:]PORT                             reads each body whole, then answers
//   bench_peer load PORT CLIENTS REQUESTS BODY_FILE [KEY]     prints how many answers were whole and 200
//
// A prompt that opens with "stream N" is answered with N events, a few milliseconds apart; with 0, the stream stays
// open after its first. That is in the prompt because some proxies reorder a body's fields. The load client numbers its
// bodies wherever they hold "########".
//
// The engine calls itself vLLM, and like vLLM reports a stream's usage if it is asked to. That gives Davit all the work
// that a key brings: a salt for each request, and usage to read and remove in each event. Asked for a prefill, it
// names a block for each 16 tokens.
#include <unistd.h>

#include <latch>

#include "base/json.hpp"
#include "http/acceptor.hpp"
#include "http/connection.hpp"
#include "http/message.hpp"
#include "http/parser.hpp"

namespace {

using namespace davit;
using http::Io;
using http::Task;

constexpr Duration timeout = 2min;
constexpr Duration token_time = 5ms;
constexpr std::string_view whole_answer =
    R"({"id":"a","object":"chat.completion","created":1,"model":"m","choices":[{"index":0,"message":{"role":"assistant",)"
    R"("content":"Paris."},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":11}})";
constexpr std::string_view model_list = R"({"object":"list","data":[{"id":"m","object":"model","owned_by":"vllm"}]})";
constexpr std::string_view token_choice =
    R"({"index":0,"delta":{"content":" token"},"logprobs":null,"finish_reason":null})";
constexpr std::string_view usage_field = R"(,"usage":{"prompt_tokens":250,"total_tokens":450,"completion_tokens":200})";

std::string event_with(std::string_view choice, std::string_view usage = {}) {
  return fmt::format(R"(data: {{"id":"chatcmpl-0123456789abcdef","object":"chat.completion.chunk","created":1,)"
                     R"("model":"m","choices":[{}]{}}}{})",
                     choice, usage, "\n\n");
}

std::optional<int> tokens_asked(std::string_view body) {
  const size_t at = body.find("\"stream ");
  return at == std::string_view::npos ? std::nullopt : parse_number<int>(cut(body.substr(at + 8), ' ').first);
}

Task<bool> send(http::Connection& connection, std::string_view head, std::string_view rest = {}) {
  std::array pieces{head, rest};
  const Io outcome = co_await connection.write(pieces, timeout);
  co_return outcome == Io::ok;
}

struct Received {
  static constexpr size_t kept_bytes = 256;

  bool asks_for_models = false;
  std::string opening;
  std::string ending;
  size_t bytes = 0;

  void add(std::string_view piece) {
    opening += piece.substr(0, kept_bytes - opening.size());
    ending += piece.substr(piece.size() - std::min(piece.size(), kept_bytes));
    ending.erase(0, ending.size() - std::min(ending.size(), kept_bytes));
    bytes += piece.size();
  }
};

// Reads one message to its end.
Task<bool> receive(http::Connection& connection, http::Parser& parser, http::Buffer& input, Received& body) {
  body = {};
  for (bool has_head = false; !has_head || !parser.done();) {
    const auto piece =
        has_head ? parser.parse_body(input.view()) : http::Parser::Piece{parser.parse_head(input.view()).value_or(0)};
    if (!piece) co_return false;
    if (!has_head && piece->used > 0) body.asks_for_models = parser.head().target == "/v1/models";
    body.add(piece->data);
    input.drop_front(piece->used);
    has_head = has_head || piece->used > 0;
    if (piece->used > 0) continue;
    const Io outcome = co_await connection.read(input, timeout);
    if (outcome != Io::ok) co_return false;
  }
  input.free_if_empty();
  co_return true;
}

Task<bool> stream(http::Connection& caller, int tokens, std::string_view options) {
  static const std::string head =
      http::format_head(200, {{"Content-Type", "text/event-stream"}, {"Transfer-Encoding", "chunked"}});
  static const std::string plain_event = http::format_chunk(event_with(token_choice));
  static const std::string counted_event = http::format_chunk(event_with(token_choice, usage_field));
  static const std::string usage_event = http::format_chunk(event_with("", usage_field));
  static const std::string done = http::format_chunk("data: [DONE]\n\n");
  const std::string_view event = options.contains("continuous_usage_stats") ? counted_event : plain_event;
  bool open = co_await send(caller, head, event);
  for (int sent = 1; open && sent != tokens; ++sent) {
    co_await caller.pause(tokens == 0 ? timeout : token_time);
    open = co_await send(caller, event);
  }
  if (options.contains("include_usage")) co_await send(caller, usage_event);
  co_return co_await send(caller, done, http::last_chunk);
}

std::string head_for(std::string_view json) {
  return http::format_head(200,
                           {{"Content-Type", "application/json"}, {"Content-Length", std::to_string(json.size())}});
}

std::string prefill_answer(size_t body_bytes) {
  std::string blocks;
  for (size_t block = 0; block <= body_bytes / 64; ++block) blocks += fmt::format(",{}", 10'000 + block);
  return fmt::format(R"({},"kv_transfer_params":{{"do_remote_prefill":true,"do_remote_decode":false,)"
                     R"("remote_block_ids":[[{}]],"remote_engine_id":"e","remote_request_id":"r",)"
                     R"("remote_host":"127.0.0.1","remote_port":5600,"tp_size":8}}}})",
                     whole_answer.substr(0, whole_answer.size() - 1), blocks.substr(1));
}

http::Detached serve(http::EventLoop& loop, Descriptor socket) {
  static const std::string head = head_for(whole_answer);
  static const std::string list_head = head_for(model_list);
  http::Connection caller(loop, std::move(socket));
  http::Parser parser(http::Parser::Kind::request);
  http::Buffer input;
  Received received;
  for (bool open = true; open;) {
    open = co_await receive(caller, parser, input, received);
    if (!open) break;
    if (received.ending.contains(R"("do_remote_decode":true)")) {
      const std::string answer = prefill_answer(received.bytes);
      const std::string own_head = head_for(answer);
      open = co_await send(caller, own_head, answer);
    } else if (const std::optional<int> tokens = tokens_asked(received.opening)) {
      open = co_await stream(caller, *tokens, received.ending);
    } else if (received.asks_for_models) {
      open = co_await send(caller, list_head, model_list);
    } else {
      open = co_await send(caller, head, whole_answer);
    }
  }
}

struct Load {
  http::SocketAddress address;
  std::string body;
  // A header line, or empty.
  std::string authorization;
  int to_send = 0;
  int answered = 0;
};

http::Detached ask(http::EventLoop& loop, Load& load, std::latch& finished) {
  const std::string head = fmt::format(
      "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nUser-Agent: OpenAI/Python\r\nAccept: "
      "application/json\r\n"
      "{}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
      load.authorization, load.body.size());
  std::string body = load.body;
  const size_t mark = body.find("########");
  http::Connection proxy(loop);
  http::Parser parser(http::Parser::Kind::response);
  http::Buffer input;
  Received received;
  const size_t least_bytes = tokens_asked(body).value_or(1) * event_with(token_choice).size();
  const Io connected = co_await proxy.connect(load.address, timeout, INT_MAX);
  for (bool open = connected == Io::ok; open && load.to_send > 0;) {
    body.replace(mark, 8, fmt::format("{:08}", load.to_send--));
    open = co_await send(proxy, head, body);
    if (open) open = co_await receive(proxy, parser, input, received);
    load.answered += open && parser.head().status == 200 && received.bytes >= least_bytes ? 1 : 0;
  }
  finished.count_down();
}

http::Address local(const std::string& port) {
  return http::parse_address(port.contains(':') ? port : "127.0.0.1:" + port).value_or(http::Address());
}

Result<> run(const Strings& words) {
  http::EventLoop loop;
  if (words.size() == 2 && words[0] == "engine") {
    http::Listener listener = TRY(http::listen_on(local(words[1])));
    std::optional<http::Acceptor> acceptor;
    const auto accepted = [&loop](Descriptor socket) { serve(loop, std::move(socket)); };
    loop.post([&] { acceptor.emplace(loop, std::move(listener), accepted); });
    while (true) ::pause();
  }
  if (words.size() < 5 || words.size() > 6 || words[0] != "load") {
    return fail(Code::misuse, "see the comment at the top of bench/peer.cpp");
  }
  const int clients = parse_number<int>(words[2]).value_or(1);
  Load load{.address = TRY(http::resolve(local(words[1]))), .to_send = parse_number<int>(words[3]).value_or(1)};
  load.body = TRY(read_file(words[4]));
  if (words.size() == 6) load.authorization = fmt::format("Authorization: Bearer {}\r\n", words[5]);
  std::latch finished(clients);
  for (int i = 0; i < clients; ++i) loop.post([&] { ask(loop, load, finished); });
  finished.wait();
  fmt::print("{}\n", load.answered);
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const Result<> outcome = run({argv + 1, argv + argc});
  if (!outcome) fmt::print(stderr, "{}\n", outcome.error().text());
  return outcome ? 0 : 1;
}
