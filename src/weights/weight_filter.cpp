#include "weights/weight_filter.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/pattern.hpp"
#include "weights/formats.hpp"

namespace davit::weights {
namespace {

// Stands for the model's folder, however that was written.
constexpr char folder_mark = '\x01';
constexpr std::string_view separators = " \t\n\"'=,;:|&<>`";

// Runtimes that read a format of their own where there is one, and can otherwise convert the usual one.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> runtimes{{
    {"(?i)onnx|text-embeddings-inference:cpu", "onnx"},
    {"(?i)openvino|ovms", "openvino"},
    {"(?i)tensorflow", "tensorflow"},
    {R"((?i)\bflax\b)", "flax"},
}};

Strings tokens_of(std::string text, std::string_view folder) {
  while (folder.ends_with('/')) folder.remove_suffix(1);
  const std::array<std::string_view, 4> names{"$(MODEL_PATH)", "${MODEL_PATH}", "$MODEL_PATH", folder};
  for (const std::string_view name : names) {
    for (size_t at = text.find(name); !name.empty() && at != std::string::npos; at = text.find(name, at + 1)) {
      // In a shell, the quotes around a variable may close before the rest of the path.
      text.replace(at, name.size() + (text.compare(at + name.size(), 2, "\"/") == 0 ? 1 : 0), 1, folder_mark);
    }
  }
  std::ranges::replace_if(text, [](char c) { return separators.contains(c); }, ' ');
  Strings tokens;
  for (const std::string_view token : split(text, ' ')) {
    if (!token.empty() && token != "\\") tokens.emplace_back(token);
  }
  return tokens;
}

// What a token names in the model's folder, as a path or a glob. Empty if nothing.
std::string path_in(std::string_view token) {
  const size_t mark = token.find(folder_mark);
  const bool has_variable = token.contains('$');
  while (token.ends_with('/') || (token.ends_with(')') && !has_variable)) token.remove_suffix(1);
  if (mark != std::string_view::npos) {
    if (!token.substr(mark + 1).starts_with('/')) return {};
    token.remove_prefix(mark + 2);
    if (!token.contains('$')) return std::string(token);
    const std::string_view ending = holds_tensors(token) ? token.substr(token.rfind('.')) : "";
    return fmt::format("{}*{}", cut(token, '$').first, ending);
  }
  if (!holds_tensors(token)) return {};
  const std::string_view name = token.substr(token.rfind('/') + 1);
  return fmt::format("*{}", name.contains('$') ? name.substr(name.rfind('.')) : name);
}

// For vLLM's and SGLang's load formats. Empty for one whose files cannot be told by their names.
std::string_view format_loaded_by(const std::string& load_format) {
  if (load_format == "mistral" || load_format == "gguf") return load_format;
  if (load_format == "pt" || load_format == "npcache") return "pytorch";
  if (matches_pattern(load_format, "^(hf|(fast)?safetensors)$")) return "safetensors";
  return matches_pattern(load_format, "^(auto|dummy|bitsandbytes|instanttensor|runai_streamer)$") ? "auto" : "";
}

}  // namespace

Strings WeightFilter::flags() const {
  if (all_files) return {"--all-files"};
  Strings flags;
  for (const std::string& format : formats) flags.push_back("--format=" + format);
  for (const std::string& path : included) flags.push_back("--include=" + path);
  return flags;
}

WeightFilter filter_for(const Strings& words, std::string_view folder) {
  const std::string text = join(words, " ");
  const Strings tokens = tokens_of(text, folder);
  std::set<std::string> formats;
  std::set<std::string> included;
  bool names_folder = false;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string path = path_in(tokens[i]);
    if (!path.empty()) included.insert(path);
    names_folder = names_folder || (path.empty() && tokens[i].contains(folder_mark));
    const std::string value = i + 1 < tokens.size() ? tokens[i + 1] : "";
    if (matches_pattern(tokens[i], "(?i)[-_]load[-_]format$")) formats.emplace(format_loaded_by(value));
    if (matches_pattern(tokens[i], "(?i)[-_]config[-_]format$") && (value == "mistral" || value == "hf")) {
      formats.emplace(format_loaded_by(value));
    }
  }
  if (formats.contains("")) return {.all_files = true};

  // With no load format, vLLM then reads Mistral's layout or the other, depending on its version.
  if (formats.empty() && matches_pattern(join(tokens, " "), "(?i)tokenizer[-_]mode mistral")) {
    formats = {"auto", "mistral"};
  }

  const bool is_format_given = !formats.empty();
  const auto is_gguf = [](const std::string& path) { return format_of_name(path) == Format::gguf; };
  const bool names_gguf = std::ranges::any_of(included, is_gguf);
  if (names_gguf || matches_pattern(text, "llama-server|llama[._-]cpp")) {
    formats.insert("gguf");
    if (!names_gguf) included.insert("*.gguf");
    // Whatever is given the folder itself, such as a converter, reads the usual weights.
    if (names_folder && !is_format_given) formats.insert("auto");
  }
  for (const auto& [pattern, format] : runtimes) {
    if (!matches_pattern(text, pattern)) continue;
    if (formats.empty()) formats.insert("auto");
    formats.emplace(format);
  }
  if (formats.size() == 1) formats.erase("auto");
  return {.formats = {formats.begin(), formats.end()}, .included = {included.begin(), included.end()}};
}

}  // namespace davit::weights
