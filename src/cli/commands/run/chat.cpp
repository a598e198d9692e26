#include "cli/commands/run/chat.hpp"

#include <iostream>

#include "cli/commands/run/startup.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

Failure error_in(const Json& body) {
  return fail(Code::unavailable, "{}", text_at_or(body, "error.message", to_text(body)));
}

}  // namespace

http::Headers Chat::headers() const {
  return {{"Authorization", "Bearer " + admin_token_}, {"Content-Type", std::string(http::json_type)}};
}

Result<> Chat::await_model() const {
  for (const TimePoint end = Clock::now() + 10s; true; sleep_for(20ms, {})) {
    const http::Response answer =
        TRY(transport_.send({.url = fmt::format("{}/v1/models/{}", url_, endpoint_.name), .headers = headers()}));
    if (answer.ok()) return {};
    if (Clock::now() > end) return error_in(parse_json(answer.body).value_or(answer.body));
  }
}

Result<> Chat::ask(const std::string& question) {
  Json messages = messages_;
  messages.push_back({{"role", "user"}, {"content", question}});
  std::string pending;
  std::string said;
  std::jthread progress = report_startup(client_, endpoint_);
  const auto take_events = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    progress = {};
    for (pending += piece; pending.contains('\n'); pending.erase(0, pending.find('\n') + 1)) {
      const Json event = parse_json(cut(cut(pending, '\n').first, ':').second).value_or(Json());
      if (event.contains("error")) return error_in(event);
      for (const Json& choice : list_at(event, "choices")) {
        print(printable(text_at(choice, "delta.content")));
        said += text_at(choice, "delta.content");
      }
    }
    return {};
  };
  const Result<http::Response> answer =
      transport_.send({.method = "POST",
                       .url = url_ + "/v1/chat/completions",
                       .headers = headers(),
                       .body = to_text({{"model", endpoint_.name}, {"stream", true}, {"messages", messages}}),
                       .timeout = 20min,
                       .sink = take_events});
  if (!said.empty()) print("\n");
  if (!TRY(answer).ok()) {
    if (answer->status >= 500) TRY(check_started(client_.get(kube::endpoint_configs, endpoint_).value_or(Json())));
    return error_in(parse_json(answer->body).value_or(answer->body));
  }
  messages.push_back({{"role", "assistant"}, {"content", said}});
  messages_ = std::move(messages);
  return {};
}

void Chat::converse() {
  fmt::print(stderr, "Ctrl-D leaves, and /clear starts again.\n> ");
  for (std::string line; std::getline(std::cin, line); fmt::print(stderr, "> ")) {
    if (trim(line) == "/clear") messages_.clear();
    if (trim(line).empty() || trim(line) == "/clear") continue;
    if (const Result<> asked = ask(line); !asked) fmt::print(stderr, "davit: {}\n", printable(asked.error().text()));
  }
  fmt::print(stderr, "\n");
}

}  // namespace davit::cli
