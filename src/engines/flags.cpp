#include "engines/flags.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/pattern.hpp"

namespace davit::engines {

std::string_view missing_memory_flag(const Strings& command_line) {
  // "vllm serve", or "python -m vllm.entrypoints...".
  const bool is_module = command_line.size() > 2 && command_line[1] == "-m";
  const std::string program = command_line.empty() ? "" : fs::path(command_line[is_module ? 2 : 0]).filename();
  const std::string_view engine = cut(program, '.').first;
  if (engine != "vllm" && engine != "sglang") return {};

  const std::string_view flag = engine == "vllm" ? "--gpu-memory-utilization" : "--mem-fraction-static";
  std::string given = join(command_line, " ");
  std::ranges::replace(given, '_', '-');
  return given.contains(flag) ? "" : flag;
}

bool may_take_whole_gpu(std::string_view text) {
  return matches_pattern(text, "vllm|sglang") && !matches_pattern(text, "gpu.memory.utilization|mem.fraction.static");
}

}  // namespace davit::engines
