#include "api/container_exit.hpp"

namespace davit::api {

ContainerExit ContainerExit::read(const Json& terminated) {
  return {.exit_code = integer_at(terminated, "exitCode"),
          .reason = text_at(terminated, "reason"),
          .message = text_at(terminated, "message"),
          .container_id = text_at(terminated, "containerID"),
          .started_at = parse_time(text_at(terminated, "startedAt")),
          .finished_at = parse_time(text_at(terminated, "finishedAt"))};
}

std::string describe_exit(const ContainerExit& exit) {
  constexpr size_t max_output_bytes = 2048;
  const std::int64_t code = exit.exit_code;
  const std::string output = shorten(trim(exit.message), max_output_bytes);
  // vLLM's server shuts down in good order when its engine has died, so zero is no sign of success.
  std::string text = code == 0 && !output.empty() ? "stopped" : fmt::format("exited with code {}", code);
  if (exit.reason == "OOMKilled") text += ", out of memory";
  if (output.empty()) return text;
  return text + (output.contains('\n') ? ". Its last output:\n" : ": ") + output;
}

}  // namespace davit::api
