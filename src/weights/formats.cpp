#include "weights/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/pattern.hpp"

namespace davit::weights {
namespace {

struct Rule {
  std::string_view text;
  Format format;
};

constexpr auto named_formats = std::to_array<Rule>({{"safetensors", Format::safetensors},
                                                    {"mistral", Format::mistral},
                                                    {"pytorch", Format::pytorch},
                                                    {"gguf", Format::gguf},
                                                    {"onnx", Format::onnx},
                                                    {"openvino", Format::openvino},
                                                    {"tensorflow", Format::tensorflow},
                                                    {"flax", Format::flax}});

constexpr auto folder_patterns = std::to_array<Rule>({
    {"(?i)^onnx/", Format::onnx},
    {"(?i)^openvino/", Format::openvino},
    {R"((?i)^(original|metal|coreml|checkpoint-\d+|global_step\d+|[^/]+\.(mlpackage|mlmodelc))/)", Format::other},
});

// ONNX files count only by their usual names, because some models run a helper of that format beside their weights.
constexpr auto name_patterns = std::to_array<Rule>({
    {R"(^((diffusion_)?pytorch_)?model([-.].*)?\.safetensors(\.index(\.\w+)?\.json)?$)", Format::safetensors},
    {R"(^(consolidated.*\.safetensors(\.index\.json)?|params\.json)$)", Format::mistral},
    {R"(^(diffusion_)?pytorch_model([-.].*)?\.bin(\.index(\.\w+)?\.json)?$)", Format::pytorch},
    {R"((?i)\.gguf$)", Format::gguf},
    {R"(^(model|encoder_model|decoder_model|decoder_with_past_model)([-._].*)?\.onnx([._]data.*)?$)", Format::onnx},
    {R"(^openvino_.*\.(xml|bin)$)", Format::openvino},
    {R"(^(tf_)?model([-.].*)?\.h5(\.index\.json)?$)", Format::tensorflow},
    {R"(^(flax_)?model([-.].*)?\.msgpack(\.index\.json)?$)", Format::flax},
    {R"(^(rust_model\.ot|consolidated.*\.pth?|model\.pth?|.*\.(tflite|nemo))$)", Format::other},
    {R"(^(optimizer\.(pt|bin)|scheduler\.pt|rng_state.*\.pth|training_args\.bin)$)", Format::other},
});

// Four bits a weight lose little and are the quickest, and Q4_K_M is what llama.cpp takes when it downloads.
constexpr std::array preferred_quantisations{"^q4_k_m$", "^(i?q4|mxfp4)", "^q5", "^q6", "^q8", "^b?fp?16$", "^fp?32$"};
constexpr std::string_view any_quantisation = R"(^([it]?q\d(_\w+)?|mxfp4\w*|b?fp?(16|32))$)";

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<Format> first_match(std::span<const Rule> rules, std::string_view text) {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) { return matches_pattern(text, rule.text); });
  return found == rules.end() ? std::nullopt : std::optional(found->format);
}

}  // namespace

Strings format_names() {
  Strings all{"auto"};
  for (const Rule& name : named_formats) all.emplace_back(name.text);
  return all;
}

std::optional<Format> format_called(std::string_view name) {
  const auto* found = std::ranges::find(named_formats, name, &Rule::text);
  return found == named_formats.end() ? std::nullopt : std::optional(found->format);
}

std::optional<Format> format_of_folder(std::string_view path) { return first_match(folder_patterns, path); }

std::optional<Format> format_of_name(std::string_view path) { return first_match(name_patterns, name_of(path)); }

bool holds_tensors(std::string_view path) {
  return is_pickle(path) || matches_pattern(path, R"((?i)\.(safetensors|gguf|onnx|h5|msgpack|tflite|nemo)$)");
}

bool is_pickle(std::string_view path) { return matches_pattern(path, R"(\.(bin|pt|pth|ckpt)$)"); }

Shard shard_of(const std::string& path) {
  if (!matches_pattern(path, R"(-\d+-of-\d+\.\w+$)")) return {path};
  const size_t of = path.rfind("-of-");
  const std::string_view count = cut(std::string_view(path).substr(of + 4), '.').first;
  return {fmt::format("{}-*{}", path.substr(0, path.rfind('-', of - 1)), path.substr(of)),
          parse_number<std::uint64_t>(count).value_or(1)};
}

Quantisation quantisation_of(std::string_view path) {
  std::string name = lowercase(name_of(path));
  name.resize(std::min(name.size(), name.find("-*-of-")));
  std::ranges::replace(name, '.', '-');
  Quantisation quantisation{.rank = static_cast<int>(preferred_quantisations.size())};
  bool is_stated = false;
  for (const std::string_view word : split(name, '-')) {
    if (matches_pattern(word, any_quantisation)) {
      const auto is_it = [&](const char* pattern) { return matches_pattern(word, pattern); };
      quantisation.rank =
          static_cast<int>(std::ranges::find_if(preferred_quantisations, is_it) - preferred_quantisations.begin());
      is_stated = true;
    } else if (word != "gguf" && word != "ud") {
      quantisation.model += fmt::format("{}-", word);
    }
  }
  if (!is_stated) quantisation.model = lowercase(path);
  return quantisation;
}

}  // namespace davit::weights
