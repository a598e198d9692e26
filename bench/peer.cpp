// Both ends of the gateway benchmark, each on one thread, so that the proxy between them has a core to itself.
//
//   bench_peer engine [HOST:]PORT                        reads each body whole, then answers
//   bench_peer load PORT CLIENTS REQUESTS BODY_FILE    prints how many answers were whole and 200
//
// A prompt that opens with "stream N" is answered with N events, a few milliseconds apart; with 0, the stream stays
// open after its first. That is in the prompt because some proxies reorder a body's fields. The load client numbers its
// bodies wherever they hold "########".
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
constexpr std::string_view token_event =
    R"(data: {"id":"chatcmpl-0123456789abcdef","object":"chat.completion.chunk","created":1,"model":"m","choices":[{)"
    R"("index":0,"delta":{"content":" token"},"logprobs":null,"finish_reason":null}]})"
    "\n\n";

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
  std::string opening;
  size_t bytes = 0;
};

// Reads one message to its end.
Task<bool> receive(http::Connection& connection, http::Parser& parser, http::Buffer& input, Received& body) {
  body = {};
  for (bool has_head = false; !has_head || !parser.done();) {
    const auto piece =
        has_head ? parser.parse_body(input.view()) : http::Parser::Piece{parser.parse_head(input.view()).value_or(0)};
    if (!piece) co_return false;
    body.opening += piece->data.substr(0, 256 - body.opening.size());
    body.bytes += piece->data.size();
    input.drop_front(piece->used);
    has_head = has_head || piece->used > 0;
    if (piece->used > 0) continue;
    const Io outcome = co_await connection.read(input, timeout);
    if (outcome != Io::ok) co_return false;
  }
  input.free_if_empty();
  co_return true;
}

Task<bool> stream(http::Connection& caller, int tokens) {
  static const std::string head =
      http::format_head(200, {{"Content-Type", "text/event-stream"}, {"Transfer-Encoding", "chunked"}});
  static const std::string event = http::format_chunk(token_event);
  static const std::string done = http::format_chunk("data: [DONE]\n\n");
  bool open = co_await send(caller, head, event);
  for (int sent = 1; open && sent != tokens; ++sent) {
    co_await caller.pause(tokens == 0 ? timeout : token_time);
    open = co_await send(caller, event);
  }
  co_return co_await send(caller, done, http::last_chunk);
}

http::Detached serve(http::EventLoop& loop, Descriptor socket) {
  static const std::string head = http::format_head(
      200, {{"Content-Type", "application/json"}, {"Content-Length", std::to_string(whole_answer.size())}});
  http::Connection caller(loop, std::move(socket));
  http::Parser parser(http::Parser::Kind::request);
  http::Buffer input;
  Received received;
  for (bool open = true; open;) {
    open = co_await receive(caller, parser, input, received);
    if (!open) break;
    if (const std::optional<int> tokens = tokens_asked(received.opening)) {
      open = co_await stream(caller, *tokens);
    } else {
      open = co_await send(caller, head, whole_answer);
    }
  }
}

struct Load {
  http::SocketAddress address;
  std::string body;
  int to_send = 0;
  int answered = 0;
};

http::Detached ask(http::EventLoop& loop, Load& load, std::latch& finished) {
  const std::string head = fmt::format(
      "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nUser-Agent: OpenAI/Python\r\nAccept: "
      "application/json\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
      load.body.size());
  std::string body = load.body;
  const size_t mark = body.find("########");
  http::Connection proxy(loop);
  http::Parser parser(http::Parser::Kind::response);
  http::Buffer input;
  Received received;
  const size_t least_bytes = tokens_asked(body).value_or(1) * token_event.size();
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
  if (words.size() != 5 || words[0] != "load") {
    return fail(Code::misuse, "see the comment at the top of bench/peer.cpp");
  }
  const int clients = parse_number<int>(words[2]).value_or(1);
  Load load{.address = TRY(http::resolve(local(words[1]))), .to_send = parse_number<int>(words[3]).value_or(1)};
  load.body = TRY(read_file(words[4]));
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
