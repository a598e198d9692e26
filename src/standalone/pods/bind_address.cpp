#include "standalone/pods/bind_address.hpp"

#include "base/pattern.hpp"
#include "engines/flags.hpp"

namespace davit::standalone {
namespace {

std::string with_address(std::string text, const std::string& address) {
  // Not a network such as 0.0.0.0/0.
  text = replace_pattern(std::move(text), R"((^|[^\w.])0\.0\.0\.0($|[^\w./]|/\D|/$))", R"(\1)" + address + R"(\2)");
  text = replace_pattern(std::move(text), R"((--host[= ]["']?)(?:::|\[::\])($|["'\s]))", R"(\1)" + address + R"(\2)");
  // For ZeroMQ. Engines bind what looks like IPv6, and connect to any other address.
  return replace_pattern(std::move(text), R"(tcp://\*:)", fmt::format("tcp://[::ffff:{}]:", address));
}

}  // namespace

void bind_to_address(const std::string& address, ProcessSpec& command) {
  Strings& words = command.arguments;
  for (auto& [name, value] : command.environment) value = with_address(value, address);
  for (size_t i = 1; i < words.size(); ++i) {
    words[i] =
        words[i - 1] == "--host" && (words[i] == "::" || words[i].empty()) ? address : with_address(words[i], address);
  }
  constexpr std::string_view server =
      R"((\b(?:vllm|sglang) serve|vllm\.entrypoints\.openai\.api_server|sglang\.launch_server)\b)";
  const std::string line = join(words, " ");
  if (matches_pattern(line, R"(--host\b)")) return;
  command.environment.try_emplace("LLAMA_ARG_HOST", address);
  if (!matches_pattern(line, server)) return;
  if (!engines::engine_of(words).empty()) return words.push_back("--host=" + address);
  // In a script, the flag can go only where the engine's name shows that its command is.
  const std::string with_flag = R"(\1 --host=)" + address;
  for (std::string& word : words) {
    if (word.contains(' ')) word = replace_pattern(word, server, with_flag);
  }
}

}  // namespace davit::standalone
