#include "sim/completion.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "routing/fingerprint.hpp"

namespace davit::sim {
namespace {

using Tokens = std::vector<std::uint32_t>;
static_assert(sizeof(Tokens::value_type) == routing::bytes_per_token);

Tokens tokens_of(std::string_view text) {
  Tokens tokens(std::max<size_t>(text.size() / routing::bytes_per_token, 1));
  std::memcpy(tokens.data(), text.data(), std::min(text.size(), tokens.size() * routing::bytes_per_token));
  return tokens;
}

Result<Tokens> tokens_of_prompt(const Json& prompt) {
  const Json::array_t& items = list_at(prompt);
  if (items.size() == 1 && !items.front().is_number()) return tokens_of_prompt(items.front());
  if (!text_at(prompt).empty()) return tokens_of(text_at(prompt));
  if (items.empty() || !std::ranges::all_of(items, &Json::is_number_unsigned)) {
    return fail(Code::invalid, "prompt must be one text or one list of token ids, and not empty");
  }
  return prompt.get<Tokens>();
}

// Empty if the request sets none.
Result<std::optional<std::uint64_t>> read_limit(const Json& body) {
  for (const char* name : {"max_output_tokens", "max_completion_tokens", "max_tokens"}) {
    const Json& limit = member(body, name);
    if (limit.is_null()) continue;
    if (!limit.is_number_unsigned() || limit == 0) return fail(Code::invalid, "{} must be a whole number from 1", name);
    return std::optional(limit.get<std::uint64_t>());
  }
  return std::optional<std::uint64_t>();
}

Job job_for(const Tokens& tokens, std::string_view context) {
  const routing::TokenBlocks blocks(tokens, Profile().block_tokens);
  // The first output comes from computing the prompt's last token, and a block is reused whole or not at all.
  Job job{.prompt_tokens = tokens.size(), .recomputes_last_block = tokens.size() % blocks.block_size == 0};
  std::uint64_t chain = routing::hash(context);
  for (const std::uint64_t block : blocks.hashes) job.blocks.push_back(chain = routing::combine(chain, block));
  return job;
}

void end_at_first(const Strings& stops, Completion& completion) {
  std::string text;
  for (std::uint64_t number = 1; !stops.empty() && number <= completion.job.output_tokens; ++number) {
    const size_t searched = text.size();
    text += token_text(number);
    for (const std::string& stop : stops) {
      const size_t found = text.find(stop, searched - std::min(searched, stop.size()));
      completion.text_bytes = std::min(completion.text_bytes, found);
    }
    if (completion.text_bytes == std::string::npos) continue;
    completion.job.output_tokens = number;
    completion.reaches_limit = false;
  }
}

}  // namespace

Result<Tokens> tokenize(Api api, const Json& body) {
  if (api == Api::completions) return tokens_of_prompt(member(body, "prompt"));
  if (api == Api::chat) {
    if (list_at(body, "messages").empty()) return fail(Code::invalid, "messages must be a list of at least one");
    return tokens_of(to_text(member(body, "messages")));
  }
  const Json& input = member(body, "input");
  if (!input.is_string() && !input.is_array()) return fail(Code::invalid, "input must be a text or a list of items");
  return tokens_of(text_at(body, "instructions") + plain_text(input));
}

Result<Completion> read_completion(Api api, const Json& body, const Lengths& lengths) {
  const Tokens tokens = TRY(tokenize(api, body));
  const std::optional<std::uint64_t> limit = TRY(read_limit(body));
  if (tokens.size() >= lengths.context_tokens || limit > lengths.context_tokens) {
    return fail(Code::invalid, "the context holds {} tokens, too few for a prompt of {} and an answer of {}",
                lengths.context_tokens, tokens.size(), limit.value_or(1));
  }
  const std::uint64_t room = lengths.context_tokens - tokens.size();
  const bool streamed = flag_at(body, "stream");
  if (!streamed && !members_at(body, "stream_options").empty()) {
    return fail(Code::invalid, "stream_options needs stream to be true");
  }
  if (integer_at(body, "n", 1) != 1) return fail(Code::invalid, "n must be 1, since only one choice is simulated");

  Completion completion{.api = api,
                        .job = job_for(tokens, to_text(member(body, "tools")) + text_at(body, "cache_salt")),
                        .reaches_limit = limit || room < lengths.output_tokens,
                        .streamed = streamed,
                        .wants_usage = flag_at(body, "stream_options.include_usage")};
  completion.wants_running_usage = completion.wants_usage && flag_at(body, "stream_options.continuous_usage_stats");
  completion.job.output_tokens = std::min(room, limit.value_or(lengths.output_tokens));
  end_at_first(member(body, "stop").is_string() ? Strings{text_at(body, "stop")} : strings_at(body, "stop"),
               completion);
  return completion;
}

std::string token_text(std::uint64_t number) { return fmt::format("{}{}", number == 1 ? "" : " ", number); }

}  // namespace davit::sim
