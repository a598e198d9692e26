#include "engines/metrics.hpp"

#include <cmath>
#include <initializer_list>

#include "base/text.hpp"

namespace davit::engines {
namespace {

// The sum over every series of one metric.
std::optional<double> total_of(std::string_view page, std::string_view name) {
  std::optional<double> total;
  for (std::string_view line : split(page, '\n')) {
    if (!line.starts_with(name)) continue;
    line.remove_prefix(name.size());
    if (line.starts_with('{')) line.remove_prefix(line.rfind('}') + 1);
    if (!line.starts_with(' ')) continue;
    const auto value = parse_number<double>(cut(trim(line), ' ').first);
    if (!value || !std::isfinite(*value)) return std::nullopt;
    total = total.value_or(0) + *value;
  }
  return total;
}

// An engine may publish a number under an old name and a new one, so aliases are never added together.
std::optional<double> first_of(std::string_view page, std::initializer_list<std::string_view> aliases) {
  for (const std::string_view name : aliases) {
    if (const auto total = total_of(page, name)) return total;
  }
  return std::nullopt;
}

}  // namespace

Reading read_metrics(std::string_view page) {
  Reading reading{.running = first_of(page, {vllm::running, "sglang:num_running_reqs", "sglang_num_running_reqs",
                                             "trtllm_num_requests_running", "llamacpp:requests_processing"}),
                  .progress = first_of(page, {vllm::generated_tokens, "llamacpp:n_decode_total"})};
  if (reading.progress) *reading.progress += total_of(page, vllm::prompt_tokens).value_or(0);
  return reading;
}

}  // namespace davit::engines
