#include "api/container_exit.hpp"

namespace davit::api {

std::string describe_exit(const Json& exit) {
  constexpr size_t max_output_bytes = 2048;
  const std::int64_t code = integer_at(exit, "exitCode");
  const std::string output = shorten(trim(text_at(exit, "message")), max_output_bytes);
  // vLLM's server shuts down in good order when its engine has died, so zero is no sign of success.
  std::string text = code == 0 && !output.empty() ? "stopped" : fmt::format("exited with code {}", code);
  if (text_at(exit, "reason") == "OOMKilled") text += ", out of memory";
  if (output.empty()) return text;
  return text + (output.contains('\n') ? ". Its last output:\n" : ": ") + output;
}

}  // namespace davit::api
