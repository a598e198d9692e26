#include "engines/metrics.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "engines/exposition.hpp"

namespace davit::engines {
namespace {

// A metric, or those of its series in which one label has some value.
struct MetricSelector {
  std::string_view name;
  std::string_view label;
  std::string_view value;
};
// An engine may publish a number under an old name and a new one, so only the first that is present counts.
using Aliases = std::span<const MetricSelector>;

constexpr std::string_view triton_requests = "nv_trt_llm_request_metrics";
constexpr std::string_view triton_blocks = "nv_trt_llm_kv_cache_block_metrics";

constexpr auto running = std::to_array<MetricSelector>({{vllm::running},
                                                        {"sglang:num_running_reqs"},
                                                        {"sglang_num_running_reqs"},
                                                        {"trtllm_num_requests_running"},
                                                        {triton_requests, "request_type", "scheduled"},
                                                        {"llamacpp:requests_processing"}});
constexpr auto waiting = std::to_array<MetricSelector>({{vllm::waiting},
                                                        {"sglang:num_queue_reqs"},
                                                        {"sglang_num_queue_reqs"},
                                                        {"trtllm_num_requests_waiting"},
                                                        {triton_requests, "request_type", "waiting"},
                                                        {"llamacpp:requests_deferred"}});
constexpr auto cache_usage = std::to_array<MetricSelector>({{vllm::cache_usage},
                                                            {"vllm:gpu_cache_usage_perc"},
                                                            {"sglang:token_usage"},
                                                            {"sglang_token_usage"},
                                                            {"trtllm_kv_cache_utilization"},
                                                            {triton_blocks, "kv_cache_block_type", "fraction"},
                                                            {"llamacpp:kv_cache_usage_ratio"}});
constexpr auto cache_configs =
    std::to_array<MetricSelector>({{vllm::cache_config}, {"sglang:cache_config_info"}, {"sglang_cache_config_info"}});
constexpr auto cache_tokens =
    std::to_array<MetricSelector>({{"sglang:max_total_num_tokens"}, {"sglang_max_total_num_tokens"}});
constexpr auto block_count =
    std::to_array<MetricSelector>({{"trtllm_kv_cache_max_blocks"}, {triton_blocks, "kv_cache_block_type", "max"}});
constexpr auto block_size = std::to_array<MetricSelector>(
    {{"trtllm_kv_cache_tokens_per_block"}, {triton_blocks, "kv_cache_block_type", "tokens_per"}});
constexpr auto queries =
    std::to_array<MetricSelector>({{vllm::cache_queries}, {"vllm:gpu_prefix_cache_queries_total"}});
constexpr auto hits = std::to_array<MetricSelector>({{vllm::cache_hits}, {"vllm:gpu_prefix_cache_hits_total"}});
// Requests that an SGLang decoder has no cache room for, which its ordinary queue leaves out.
constexpr auto awaiting_room = std::to_array<MetricSelector>(
    {{"sglang:num_decode_prealloc_queue_reqs"}, {"sglang_num_decode_prealloc_queue_reqs"}});
constexpr auto external_hits = std::to_array<MetricSelector>({{vllm::external_cache_hits}});
constexpr auto steps = std::to_array<MetricSelector>({{vllm::generated_tokens},
                                                      {"sglang:realtime_tokens_total"},
                                                      {"sglang_realtime_tokens_total"},
                                                      {"llamacpp:n_decode_total"}});
constexpr auto prompt_tokens = std::to_array<MetricSelector>({{vllm::prompt_tokens}});
constexpr auto adapters = std::to_array<MetricSelector>({{vllm::adapters}});

bool is_wanted(std::string_view name) {
  static const std::set<std::string_view> names = [] {
    std::set<std::string_view> all;
    for (const Aliases aliases : std::initializer_list<Aliases>{
             running, waiting, awaiting_room, cache_usage, cache_configs, cache_tokens, block_count, block_size,
             queries, hits, external_hits, steps, prompt_tokens, adapters}) {
      for (const MetricSelector& source : aliases) all.insert(source.name);
    }
    return all;
  }();
  return names.contains(name);
}

// Each data-parallel rank of SGLang has numbers of its own. Its other tensor- and pipeline-parallel ranks may repeat
// them, and priority scheduling adds a series for each priority beside the total, whose priority is empty.
void drop_repeats(std::vector<Sample>& samples) {
  if (samples.size() < 2) return;
  const auto order_of = [](const Sample& sample) {
    const auto rank = [&](std::string_view label) { return parse_number<int>(sample.label(label)).value_or(0); };
    return std::tuple(!sample.label("priority").empty(), rank("pp_rank"), rank("tp_rank"));
  };
  std::map<std::string, std::tuple<bool, int, int>> firsts;
  for (const Sample& sample : samples) {
    const auto order = order_of(sample);
    auto& first = firsts.try_emplace(sample.label("dp_rank"), order).first->second;
    first = std::min(first, order);
  }
  std::erase_if(samples, [&](const Sample& sample) { return order_of(sample) != firsts[sample.label("dp_rank")]; });
}

std::vector<Sample> series_of(const Exposition& page, Aliases aliases) {
  for (const MetricSelector& source : aliases) {
    std::vector<Sample> samples = page.samples(source.name);
    std::erase_if(samples, [&](const Sample& sample) {
      return !source.label.empty() && sample.label(source.label) != source.value;
    });
    drop_repeats(samples);
    if (!samples.empty()) return samples;
  }
  return {};
}

std::optional<double> total_of(const Exposition& page, Aliases aliases) {
  std::optional<double> total;
  for (const Sample& sample : series_of(page, aliases)) total = total.value_or(0) + sample.value;
  return total;
}

std::optional<double> mean_of(const Exposition& page, Aliases aliases) {
  const std::optional<double> total = total_of(page, aliases);
  return total ? std::optional(*total / static_cast<double>(series_of(page, aliases).size())) : std::nullopt;
}

std::optional<double> read_cache_tokens(const Exposition& page) {
  double tokens = 0;
  for (const Sample& config : series_of(page, cache_configs)) {
    const auto number = [&](std::string_view label) {
      return parse_number<std::uint32_t>(config.label(label)).value_or(0);
    };
    tokens += 1.0 * number("block_size") * number("num_gpu_blocks") + 1.0 * number("page_size") * number("num_pages");
  }
  if (tokens == 0) tokens = total_of(page, cache_tokens).value_or(0);
  if (tokens == 0) tokens = total_of(page, block_count).value_or(0) * mean_of(page, block_size).value_or(0);
  return tokens > 0 ? std::optional(tokens) : std::nullopt;
}

// Each state that the engine was ever in is a series, whose value is when it was last in it.
void read_adapters(const Exposition& page, EngineMetrics& reading) {
  const std::vector<Sample> states = series_of(page, adapters);
  if (states.empty()) return;
  const Sample latest = std::ranges::max(states, {}, &Sample::value);
  reading.max_adapters = parse_number<size_t>(latest.label("max_lora")).value_or(0);
  const std::string listed = latest.label("running_lora_adapters") + ',' + latest.label("waiting_lora_adapters");
  std::set<std::string> names;
  for (const std::string_view name : split(listed, ',')) names.emplace(trim(name));
  names.erase("");
  reading.active_adapters.assign(names.begin(), names.end());
}

}  // namespace

Result<EngineMetrics> read_metrics(std::string_view page) {
  const Exposition metrics = TRY(Exposition::parse(page, is_wanted));
  EngineMetrics reading{.running = total_of(metrics, running),
                        .waiting = total_of(metrics, waiting),
                        .cache_usage = mean_of(metrics, cache_usage),
                        .cache_tokens = read_cache_tokens(metrics),
                        .progress = total_of(metrics, steps),
                        .ranks = std::max<size_t>(series_of(metrics, running).size(), 1)};
  if (reading.waiting) *reading.waiting += total_of(metrics, awaiting_room).value_or(0);
  if (reading.progress) *reading.progress += total_of(metrics, prompt_tokens).value_or(0);
  if (const auto asked = total_of(metrics, queries), found = total_of(metrics, hits); asked && found) {
    reading.computed_tokens = std::max(*asked - *found - total_of(metrics, external_hits).value_or(0), 0.0);
  }
  read_adapters(metrics, reading);
  return reading;
}

}  // namespace davit::engines
