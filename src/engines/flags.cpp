#include "engines/flags.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/pattern.hpp"

namespace davit::engines {
namespace {

bool is_flag(std::string_view word) { return matches_pattern(word, "^--?[A-Za-z]"); }

// The same for every way to write a flag.
std::string long_name_of(std::string_view word) {
  static const StringMap long_names{{"-tp", "--tensor-parallel-size"},       {"--tp", "--tensor-parallel-size"},
                                    {"--tp-size", "--tensor-parallel-size"}, {"-pp", "--pipeline-parallel-size"},
                                    {"--pp", "--pipeline-parallel-size"},    {"--pp-size", "--pipeline-parallel-size"},
                                    {"-dp", "--data-parallel-size"},         {"--dp", "--data-parallel-size"},
                                    {"--dp-size", "--data-parallel-size"}};
  std::string name(cut(word, '=').first);
  std::ranges::replace(name, '_', '-');
  return long_names.contains(name) ? long_names.at(name) : name;
}

// The same for a switch and its negation too.
std::string name_of_flag(std::string_view word) { return replace_pattern(long_name_of(word), "^--no-", "--"); }

}  // namespace

std::string engine_of(const Strings& command_line) {
  const bool is_module = command_line.size() > 2 && command_line[1] == "-m";
  const std::string program = command_line.empty() ? "" : fs::path(command_line[is_module ? 2 : 0]).filename();
  const std::string_view engine = cut(program, '.').first;
  return engine == "vllm" || engine == "sglang" ? std::string(engine) : "";
}

bool mentions(const Strings& command_line, std::string_view flag) {
  std::string given = join(command_line, " ");
  std::ranges::replace(given, '_', '-');
  return given.contains(flag);
}

std::optional<std::string> value_of_flag(const Strings& command_line, std::string_view flag) {
  std::optional<std::string> found;
  for (size_t i = 0; i < command_line.size(); ++i) {
    if (long_name_of(command_line[i]) != long_name_of(flag)) continue;
    const std::string_view value = cut(command_line[i], '=').second;
    found = command_line[i].contains('=') || i + 1 == command_line.size() ? value : command_line[i + 1];
  }
  return found;
}

Strings override_flags(const Strings& arguments, const Strings& overrides) {
  std::map<std::string, bool> takes_value;
  for (auto word = overrides.begin(); word != overrides.end(); ++word) {
    if (!is_flag(*word)) continue;
    takes_value[name_of_flag(*word)] = word->contains('=') || (word + 1 != overrides.end() && !is_flag(word[1]));
  }
  Strings merged;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const auto repeated = is_flag(*word) ? takes_value.find(name_of_flag(*word)) : takes_value.end();
    const bool has_values = repeated != takes_value.end() && repeated->second && !word->contains('=');
    const auto values = has_values ? std::find_if(word + 1, arguments.end(), is_flag) - word - 1 : 0;
    // The last of several values may be the model instead. Such a flag stays, and the engine takes the later one.
    if (repeated == takes_value.end() || values > 1) {
      merged.push_back(*word);
    } else {
      word += values;
    }
  }
  merged.insert(merged.end(), overrides.begin(), overrides.end());
  return merged;
}

std::optional<size_t> find_script(const Strings& command_line) {
  if (command_line.empty() || !matches_pattern(command_line.front(), "(^|/)(ba|da|a|z)?sh$")) return std::nullopt;
  for (size_t i = 1; i + 1 < command_line.size(); ++i) {
    if (matches_pattern(command_line[i], "^-[a-z]*c[a-z]*$")) return i + 1;
  }
  return std::nullopt;
}

std::string_view missing_memory_flag(const Strings& command_line) {
  const std::string engine = engine_of(command_line);
  const std::string_view flag = engine == "vllm" ? "--gpu-memory-utilization" : "--mem-fraction-static";
  return engine.empty() || mentions(command_line, flag) ? "" : flag;
}

bool publishes_cache_events(const Strings& command_line) { return mentions(command_line, "--kv-events-config"); }

std::string missing_events_flag(const Strings& command_line, std::string_view address, std::uint16_t port,
                                std::uint16_t replay_port) {
  const std::string engine = engine_of(command_line);
  if (engine.empty() || publishes_cache_events(command_line) || port == 0) return {};
  // Both engines bind a wildcard or what looks like IPv6, and connect to any other address.
  const std::string host = address.empty() ? "*" : fmt::format("[::ffff:{}]", address);
  Json settings{{"publisher", "zmq"}, {"endpoint", fmt::format("tcp://{}:{}", host, port)}};
  if (replay_port != 0) settings["replay_endpoint"] = fmt::format("tcp://{}:{}", host, replay_port);
  if (engine == "vllm") settings["enable_kv_cache_events"] = true;
  return "--kv-events-config=" + to_text(settings);
}

Strings entrypoint_of(std::string_view image) {
  return matches_pattern(image, "(^|/)vllm-openai(-cpu|-rocm|-xpu)?([:@]|$)") ? Strings{"vllm"} : Strings();
}

Strings command_line_of(std::string_view image, const Strings& command, const Strings& arguments) {
  Strings words = command.empty() ? entrypoint_of(image) : command;
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

bool may_take_whole_gpu(std::string_view text) {
  return matches_pattern(text, "vllm|sglang") && !matches_pattern(text, "gpu.memory.utilization|mem.fraction.static");
}

}  // namespace davit::engines
