#include "sim/side_channel.hpp"

namespace davit::sim {

PeerCall::PeerCall(const http::ServerRequest& request, http::Responder& responder)
    : path(request.path), arguments(parse_json(request.body).value_or(Json())), responder_(responder) {}

Result<> PeerCall::hold_for(Duration duration) {
  const TimePoint end = Clock::now() + duration;
  for (Duration left = duration; left > 0s; left = end - Clock::now()) {
    if (!keep_alive() || responder_.caller_leaves_within(std::min(left, hang_up_check_interval))) {
      return fail(Code::unavailable, "the other engine left");
    }
  }
  return {};
}

void PeerCall::notify(const Json& message) { responder_.write(to_text({{"notice", message}}) + '\n'); }

SideChannel::SideChannel(http::Listener listener, Handler handler)
    : server_(std::move(listener),
              [handler = std::move(handler)](const http::ServerRequest& request, http::Responder& responder) {
                responder.begin("application/jsonl");
                PeerCall call(request, responder);
                const Result<Json> answer = handler(call);
                responder.write(to_text(answer ? Json{{"answer", *answer}} : Json{{"error", answer.error().message}}));
              },
              {.max_connections = 4096}) {}

Result<Json> PeerClient::call(const http::Address& peer, std::string_view path, const Json& arguments,
                              const Progress& progress) const {
  std::string line;
  const auto take = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    line += piece;
    for (size_t end = line.find('\n'); end != std::string::npos; end = line.find('\n')) {
      const Json message = end == 0 ? Json() : TRY(parse_json(line.substr(0, end)));
      line.erase(0, end + 1);
      if (progress) TRY(progress(member(message, "notice")));
    }
    return {};
  };
  TRY(client_.send({.method = "POST",
                    .url = fmt::format("http://{}{}", peer.text(), path),
                    .body = to_text(arguments),
                    .sink = take}));
  const Json last = parse_json(line).value_or(Json());
  if (last.contains("answer")) return member(last, "answer");
  return fail(Code::invalid, "{}: {}", peer.text(), text_at_or(last, "error", "it is not a simulated engine"));
}

}  // namespace davit::sim
