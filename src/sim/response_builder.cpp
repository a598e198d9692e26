#include "sim/response_builder.hpp"

namespace davit::sim {
namespace {

std::string event(const Json& data) { return fmt::format("data: {}\n\n", to_text(data)); }

Json text_part(std::string_view text) {
  return {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}};
}

}  // namespace

ResponseBuilder::ResponseBuilder(const Completion& completion, Names names)
    : completion_(completion), names_(std::move(names)), created_(WallClock::to_time_t(WallClock::now())) {}

std::string ResponseBuilder::begin() {
  if (completion_.api != Api::responses) return {};
  std::string events = response_event("created", {{"response", response("in_progress")}});
  return events + response_event("in_progress", {{"response", response("in_progress")}});
}

std::string ResponseBuilder::add_token() {
  const std::string piece = token_text(++tokens_).substr(0, completion_.text_bytes - text_.size());
  text_ += piece;
  if (!completion_.streamed) return {};
  if (completion_.api == Api::completions) return event(with_choice("text", piece, is_complete()));
  std::string events;
  if (completion_.api == Api::chat) {
    if (tokens_ == 1) events = event(with_choice("delta", {{"role", "assistant"}, {"content", ""}}, false));
    return events + event(with_choice("delta", {{"content", piece}}, is_complete()));
  }
  if (tokens_ == 1) {
    events =
        response_event("output_item.added", {{"output_index", 0}, {"item", message("in_progress", Json::array())}});
    events += part_event("content_part.added", {{"part", text_part("")}});
  }
  return events + part_event("output_text.delta", {{"delta", piece}, {"logprobs", Json::array()}});
}

std::string ResponseBuilder::end(std::uint64_t cached_tokens) {
  if (completion_.api != Api::responses) {
    Json last = with_choices(Json::array());
    last["usage"] = usage(cached_tokens);
    return (completion_.wants_usage ? event(last) : "") + "data: [DONE]\n\n";
  }
  const Json finished = whole(cached_tokens);
  std::string events = part_event("output_text.done", {{"text", text_}, {"logprobs", Json::array()}});
  events += part_event("content_part.done", {{"part", text_part(text_)}});
  events += response_event("output_item.done", {{"output_index", 0}, {"item", list_at(finished, "output").front()}});
  return events + response_event("completed", {{"response", finished}});
}

Json ResponseBuilder::whole(std::uint64_t cached_tokens) const {
  if (completion_.api != Api::responses) {
    Json answer = completion_.api == Api::chat
                      ? with_choice("message", {{"role", "assistant"}, {"content", text_}}, true)
                      : with_choice("text", text_, true);
    answer["usage"] = usage(cached_tokens);
    return answer;
  }
  Json answer = response(completion_.reaches_limit ? "incomplete" : "completed");
  if (completion_.reaches_limit) answer["incomplete_details"] = {{"reason", "max_output_tokens"}};
  answer["output"].push_back(message("completed", Json::array({text_part(text_)})));
  answer["usage"] = {{"input_tokens", completion_.job.prompt_tokens},
                     {"input_tokens_details", {{"cached_tokens", cached_tokens}}},
                     {"output_tokens", tokens_},
                     {"output_tokens_details", {{"reasoning_tokens", 0}}},
                     {"total_tokens", completion_.job.prompt_tokens + tokens_}};
  return answer;
}

Json ResponseBuilder::with_choices(Json choices) const {
  const bool is_chat = completion_.api == Api::chat;
  const char* chat_object = completion_.streamed ? "chat.completion.chunk" : "chat.completion";
  // vLLM has the fingerprint only in a stream's last chunk. llama.cpp has it in all, which tells whose a broken one is.
  return {{"id", (is_chat ? "chatcmpl-" : "cmpl-") + names_.request_id},
          {"object", is_chat ? chat_object : "text_completion"},
          {"created", created_},
          {"model", names_.model},
          {"system_fingerprint", names_.fingerprint},
          {"choices", std::move(choices)}};
}

Json ResponseBuilder::with_choice(const char* field, Json content, bool is_last) const {
  const Json choice{{"index", 0},
                    {field, std::move(content)},
                    {"logprobs", nullptr},
                    {"finish_reason", is_last ? Json(completion_.finish_reason()) : Json()}};
  Json chunk = with_choices(Json::array({choice}));
  if (!completion_.wants_running_usage) return chunk;
  chunk["usage"] = usage(0);
  chunk["usage"].erase("prompt_tokens_details");
  return chunk;
}

Json ResponseBuilder::usage(std::uint64_t cached_tokens) const {
  return {{"prompt_tokens", completion_.job.prompt_tokens},
          {"completion_tokens", tokens_},
          {"total_tokens", completion_.job.prompt_tokens + tokens_},
          {"prompt_tokens_details", {{"cached_tokens", cached_tokens}}}};
}

Json ResponseBuilder::response(std::string_view status) const {
  return {{"id", "resp_" + names_.request_id},
          {"object", "response"},
          {"created_at", created_},
          {"model", names_.model},
          {"status", status},
          {"incomplete_details", nullptr},
          {"output", Json::array()},
          {"usage", nullptr}};
}

Json ResponseBuilder::message(std::string_view status, Json content) const {
  return {{"id", "msg_" + names_.request_id},
          {"type", "message"},
          {"role", "assistant"},
          {"status", status},
          {"content", std::move(content)}};
}

std::string ResponseBuilder::response_event(std::string_view type, Json fields) {
  const std::string name = fmt::format("response.{}", type);
  fields.update({{"type", name}, {"sequence_number", events_++}});
  return fmt::format("event: {}\n{}", name, event(fields));
}

std::string ResponseBuilder::part_event(std::string_view type, Json fields) {
  fields.update({{"item_id", "msg_" + names_.request_id}, {"output_index", 0}, {"content_index", 0}});
  return response_event(type, std::move(fields));
}

}  // namespace davit::sim
