#include "sim/captured.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/uuid7.hpp"
#include "routing/fingerprint.hpp"

namespace davit::sim {
namespace {

constexpr std::uint64_t bytes_per_token = 4;

std::string bytes_of(const Json& payload) {
  const std::string& data = text_at(payload, "data");
  return text_at(payload, "encoding") == "BASE64" ? from_base64(data).value_or("") : data;
}

// What the model reads, in the order in which it does. A body that was cut short stands for itself.
std::string prompt_in(const std::string& body) {
  const Json request = parse_json(body).value_or(Json());
  std::string prompt;
  for (const char* field : {"tools", "system", "instructions", "messages", "prompt", "input", "inputs"}) {
    if (const Json& part = member(request, field); !part.is_null()) prompt += plain_text(part);
  }
  return prompt.empty() ? body : text_at(request, "model") + prompt;
}

struct Usage {
  std::int64_t prompt = 0;
  std::int64_t output = 0;
  std::int64_t events = 0;

  void take(std::string_view text) {
    if (!text.contains("usage")) return;
    const Json answer = parse_json(text).value_or(Json());
    for (const char* path : {"usage", "message.usage", "response.usage"}) {
      const Json& usage = at(answer, path);
      prompt = std::max({prompt, integer_at(usage, "prompt_tokens"), integer_at(usage, "input_tokens")});
      output = std::max({output, integer_at(usage, "completion_tokens"), integer_at(usage, "output_tokens")});
    }
  }
};

Usage usage_in(std::string_view answer) {
  Usage usage;
  for (const std::string_view line : split(answer, '\n')) {
    if (!line.starts_with("data:") || !line.contains('{')) continue;
    ++usage.events;
    usage.take(line.substr(line.find('{')));
  }
  if (usage.events == 0) usage.take(answer);
  return usage;
}

}  // namespace

Result<Arrival> read_captured(const Json& record) {
  std::optional<WallTime> time = time_of_uuid7(text_at(record, "eventMetadata.eventId"));
  if (!time) time = parse_time(text_at(record, "eventMetadata.inferenceTime"));
  if (!time || *time < WallTime()) return fail(Code::invalid, "eventMetadata.inferenceTime is not a time");
  const std::string prompt = prompt_in(bytes_of(at(record, "captureData.endpointInput")));
  const std::string answer = bytes_of(at(record, "captureData.endpointOutput"));
  const Usage usage = usage_in(answer);
  const auto count = [](std::uint64_t known, std::uint64_t guess, std::uint64_t most) {
    return std::clamp<std::uint64_t>(known > 0 ? known : guess, 1, most);
  };
  Arrival arrival{
      .at = time->time_since_epoch(),
      .prompt_tokens = count(usage.prompt, prompt.size() / bytes_per_token, max_prompt_tokens),
      .output_tokens =
          count(usage.output, usage.events > 0 ? usage.events : answer.size() / bytes_per_token, max_output_tokens)};

  // Blocks have one size in bytes, since only then do two prompts that begin alike have the same ones.
  constexpr size_t block_bytes = trace_block_tokens * bytes_per_token;
  std::uint64_t chain = 0;
  for (size_t at = 0;
       at + block_bytes <= prompt.size() && arrival.blocks.size() < arrival.prompt_tokens / trace_block_tokens;
       at += block_bytes) {
    chain = routing::hash(std::to_string(chain) + prompt.substr(at, block_bytes));
    arrival.blocks.push_back(chain);
  }
  return arrival;
}

}  // namespace davit::sim
