#include "engines/vllm_memory.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/pattern.hpp"
#include "engines/flags.hpp"

namespace davit::engines {
namespace {

constexpr double gibibyte = 1 << 30;
constexpr double usual_context_tokens = 8192;
// The cache holds this many full contexts.
constexpr double cached_contexts = 2;
// vLLM wants a spare block, and rounds a context up to whole ones.
constexpr double least_cache_tokens = 1024;
// Three Python processes with PyTorch on a CPU; CUDA's context, graphs and activations on a GPU.
constexpr double cpu_overhead = 1.75 * gibibyte;
constexpr double gpu_overhead = 2 * gibibyte;
// Keeps sums of absurd settings within an integer.
constexpr double most_bytes = 1e18;

std::uint64_t as_bytes(double amount) { return static_cast<std::uint64_t>(std::clamp(amount, 0.0, most_bytes)); }

// In vLLM's notation, where 1k is 1000 and 1K is 1024. Zero if the flag is missing, or is no positive number.
double amount_of(const Strings& flags, std::string_view flag) {
  std::string text = value_of_flag(flags, flag).value_or("");
  double unit = 1;
  if (const size_t power = text.empty() ? std::string::npos : std::string_view("kmgtKMGT").find(text.back());
      power != std::string::npos) {
    unit = std::pow(power < 4 ? 1000 : 1024, power % 4 + 1);
    text.pop_back();
  }
  const double amount = parse_number<double>(text).value_or(0) * unit;
  return amount > 0 ? std::min(amount, most_bytes) : 0;
}

double width_of(std::string_view dtype) { return matches_pattern(dtype, "^float(32)?$") ? 4 : 2; }

// By the first of its names that the configuration uses; zero if it has none.
double setting(const Json& config, std::initializer_list<std::string_view> names) {
  // A model that also reads images keeps its language model's settings apart.
  const Json& settings = at(config, "text_config").is_object() ? at(config, "text_config") : config;
  for (const std::string_view name : names) {
    const Json& value = at(settings, name);
    if (value.is_number() && value > 0) return std::min(value.get<double>(), most_bytes);
  }
  return 0;
}

// How many numbers the cache holds for a token; zero if the configuration does not say.
double cached_numbers(const Json& config) {
  const double layers = setting(config, {"num_hidden_layers", "n_layer", "num_layers"});
  if (const double latent = setting(config, {"kv_lora_rank"}); latent > 0) {
    return layers * (latent + setting(config, {"qk_rope_head_dim"}));
  }
  const double heads = setting(config, {"num_attention_heads", "n_head"});
  if (heads == 0) return 0;
  const double head_size = setting(config, {"head_dim"});
  return 2 * layers * setting(config, {"num_key_value_heads", "num_attention_heads", "n_head"}) *
         (head_size > 0 ? head_size : setting(config, {"hidden_size", "n_embd"}) / heads);
}

// Unless it is told otherwise, vLLM loads 32-bit weights as 16-bit ones.
double loaded_bytes(const VllmLoad& load, double width) {
  const auto bytes = static_cast<double>(load.file_bytes);
  if (load.config.contains("quantization_config")) return bytes;
  return bytes * width / width_of(text_at_or(load.config, "dtype", text_at(load.config, "torch_dtype")));
}

}  // namespace

Result<Json> parse_model_config(std::string text) {
  static const RE2 not_finite(R"(([:,\[]\s*)(NaN|-?Infinity)\b)");
  RE2::GlobalReplace(&text, not_finite, R"(\1null)");
  Json config = TRY(parse_json(text));
  if (!config.is_object()) return fail(Code::invalid, "it is not a JSON object");
  return config;
}

VllmBudget budget_vllm(const VllmLoad& load) {
  VllmBudget budget;
  const auto suggest = [&](const std::string& flag, const std::string& value) {
    if (!value_of_flag(load.flags, flag)) budget.flags.insert(budget.flags.end(), {flag, value});
  };
  const double devices = load.uses_gpu ? static_cast<double>(vllm_gpu_count(load.flags)) : 1;
  const double width = width_of(value_of_flag(load.flags, "--dtype").value_or("auto"));
  const double weights = loaded_bytes(load, width) / devices;
  const double overhead = load.uses_gpu ? gpu_overhead : cpu_overhead;

  const double longest = setting(load.config, {"max_position_embeddings", "n_positions"});
  const double asked = amount_of(load.flags, "--max-model-len");
  const double context = asked > 0 ? asked : std::min(longest, usual_context_tokens);
  const bool has_small_cache = value_of_flag(load.flags, "--kv-cache-dtype").value_or("").starts_with("fp8");
  double cache = (context > 0 ? std::max(context * cached_contexts, least_cache_tokens) : 0) *
                 cached_numbers(load.config) * (has_small_cache ? 1 : width) / devices;
  // For a model of unknown shape, the engine finds the longest context that fits.
  suggest("--max-model-len", cache > 0 ? fmt::format("{:.0f}", context) : "auto");
  if (cache == 0) cache = std::max(weights / 5, gibibyte);
  suggest("--max-num-seqs", "16");

  const auto device_memory = static_cast<double>(load.device_memory);
  const double share =
      std::max(amount_of(load.flags, "--gpu-memory-utilization"), amount_of(load.flags, "--device-memory-utilization"));
  if (const double given = amount_of(load.flags, "--kv-cache-memory-bytes"); given > 0) {
    cache = given;
  } else if (share > 0) {
    cache = std::max(share * device_memory - weights - overhead, cache / cached_contexts);
  } else {
    suggest("--kv-cache-memory-bytes", std::to_string(as_bytes(cache)));
  }
  budget.memory = {as_bytes(weights), as_bytes(cache), as_bytes(overhead)};

  if (load.uses_gpu && share == 0) {
    // Beside a fixed cache, this is only what must be free at the start.
    const double needed = static_cast<double>(budget.memory.total()) / std::max(device_memory, 1.0);
    suggest("--gpu-memory-utilization", fmt::format("{:.2f}", std::min(std::ceil(needed * 100) / 100, 0.95)));
  }
  // Compiling for a CPU is slow, and takes a C++ compiler.
  if (!load.uses_gpu && !mentions(load.flags, "enforce-eager")) budget.flags.emplace_back("--enforce-eager");
  return budget;
}

std::int64_t vllm_gpu_count(const Strings& flags) {
  const auto size = [&](std::string_view flag) {
    return static_cast<std::int64_t>(std::clamp(amount_of(flags, flag), 1.0, 1024.0));
  };
  return size("--tensor-parallel-size") * size("--pipeline-parallel-size");
}

}  // namespace davit::engines
