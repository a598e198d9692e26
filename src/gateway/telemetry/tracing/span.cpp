#include "gateway/telemetry/tracing/span.hpp"

#include "gateway/protocols/event_stream.hpp"
#include "gateway/request/body.hpp"

namespace davit::gateway::tracing {
namespace {

constexpr size_t max_content_bytes = size_t{256} << 10;
constexpr size_t max_answer_bytes = size_t{32} << 10;
constexpr size_t stream_end_bytes = size_t{4} << 10;
constexpr size_t max_choices = 16;

std::string_view operation_of(std::string_view path) {
  if (path == "/v1/completions") return "text_completion";
  return generates_text(path) ? "chat" : path.substr(path.rfind('/') + 1);
}

// Of a string, or of the parts in a list.
std::string text_in(const Json& content) {
  std::string text = text_at(content);
  for (const Json& part : list_at(content)) {
    text += part.is_string() ? text_at(part) : text_at(part, "text") + text_in(at(part, "content"));
  }
  return text;
}

Json message_of(std::string_view role, const std::string& text) {
  return {{"role", role}, {"parts", Json::array({{{"type", "text"}, {"content", text}}})}};
}

Json input_messages(const Json& body) {
  Json messages = Json::array();
  for (const char* field : {"system", "instructions"}) {
    if (body.contains(field)) messages.push_back(message_of("system", text_in(body[field])));
  }
  for (const char* field : {"messages", "input", "prompt"}) {
    const Json& given = at(body, field);
    for (const Json& item : given.is_string() ? Json::array_t{given} : list_at(given)) {
      if (item.is_string()) messages.push_back(message_of("user", text_at(item)));
      if (item.is_object()) {
        messages.push_back(message_of(text_at_or(item, "role", "user"), text_in(at(item, "content"))));
      }
    }
  }
  return messages;
}

// Puts an answer together from itself or its events, in OpenAI's protocols and in Anthropic's.
struct Answer {
  struct Choice {
    std::string text;
    std::string finish_reason;
  };

  std::string id;
  std::string model;
  std::map<std::int64_t, Choice> choices;

  void add(const Json& document) {
    for (const Json* holder : {&document, &at(document, "message"), &at(document, "response")}) {
      id = text_at_or(*holder, "id", id);
      model = text_at_or(*holder, "model", model);
    }
    for (const Json& choice : list_at(document, "choices")) {
      add(integer_at(choice, "index"),
          text_at(choice, "text") + text_in(at(choice, "message.content")) + text_in(at(choice, "delta.content")),
          text_at(choice, "finish_reason"));
    }
    add(0, text_in(at(document, "content")) + text_at(document, "delta.text"),
        text_at(document, "stop_reason") + text_at(document, "delta.stop_reason"));
    if (text_at(document, "type") == "response.output_text.delta") add(0, text_at(document, "delta"), "");
    add(0, text_in(at(document, "output")), "");
  }

  void add(std::int64_t index, const std::string& text, const std::string& finish_reason) {
    if ((text.empty() && finish_reason.empty()) || index < 0 || index >= static_cast<std::int64_t>(max_choices)) return;
    choices[index].text += text;
    if (!finish_reason.empty()) choices[index].finish_reason = finish_reason;
  }
};

}  // namespace

void Span::on_request(std::string_view path, std::string_view body, std::string_view model, std::uint64_t max_tokens) {
  attributes["gen_ai.operation.name"] = operation_of(path);
  set_unless_empty(attributes, "gen_ai.request.model", shorten(model, 256));
  name = trim(fmt::format("{} {}", operation_of(path), shorten(model, 256)));
  if (max_tokens > 0) attributes["gen_ai.request.max_tokens"] = max_tokens;
  for (const std::string_view field : {"temperature", "top_p"}) {
    const std::optional<double> value = parse_number<double>(find_field(body, field));
    if (value) attributes[fmt::format("gen_ai.request.{}", field)] = *value;
  }
  if (captures_content && body.size() <= max_content_bytes) request_body = body;
}

void Span::on_response_head(bool is_event_stream) {
  is_stream = is_event_stream;
  response_head.clear();
  response_tail.clear();
}

void Span::on_response_piece(std::string_view piece) {
  const size_t limit = captures_content ? max_content_bytes : is_stream ? stream_end_bytes : max_answer_bytes;
  const size_t taken = std::min(piece.size(), limit - response_head.size());
  response_head += piece.substr(0, taken);
  if (!is_stream) return;
  response_tail += piece.substr(taken);
  if (response_tail.size() > 2 * stream_end_bytes) response_tail.erase(0, response_tail.size() - stream_end_bytes);
}

Json Span::read_bodies() const {
  Answer answer;
  if (!is_stream) answer.add(parse_json(response_head).value_or(Json()));
  const std::string events_seen = is_stream ? response_head + response_tail : "";
  for (const std::string_view line : split(events_seen, '\n')) {
    if (line.starts_with("data:")) answer.add(parse_json(cut(line, ':').second).value_or(Json()));
  }

  Json found = Json::object();
  Json reasons;
  Json output;
  for (const auto& [index, choice] : answer.choices) {
    if (!choice.finish_reason.empty()) reasons.push_back(shorten(choice.finish_reason, 64));
    output.emplace_back(message_of("assistant", choice.text))["finish_reason"] = choice.finish_reason;
  }
  set_unless_empty(found, "gen_ai.response.id", shorten(answer.id, 256));
  set_unless_empty(found, "gen_ai.response.model", shorten(answer.model, 256));
  set_unless_empty(found, "gen_ai.response.finish_reasons", reasons);
  if (const Result<Json> body = parse_json(request_body)) {
    found["gen_ai.input.messages"] = to_text(input_messages(*body));
  }
  if (captures_content && !output.is_null()) found["gen_ai.output.messages"] = to_text(output);
  return found;
}

}  // namespace davit::gateway::tracing
