#include "engines/transfer.hpp"

#include "base/pattern.hpp"
#include "engines/flags.hpp"

namespace davit::engines {

std::string nixl_flag(bool is_prefill, const Json& other) {
  Json settings{{"kv_connector", "NixlConnector"}, {"kv_role", is_prefill ? "kv_producer" : "kv_consumer"}};
  // The first that has a prompt's blocks supplies them. NIXL's must be it, or prefill is never told to free its own.
  if (!other.is_null()) {
    settings = {{"kv_connector", "MultiConnector"},
                {"kv_role", settings["kv_role"]},
                {"kv_connector_extra_config", {{"connectors", Json::array({settings, other})}}}};
  }
  // A request would otherwise fail with the replica that prefilled it.
  settings["kv_load_failure_policy"] = "recompute";
  return fmt::format("{}={}", connector_flag, to_text(settings));
}

std::string sglang_mode_flag(bool is_prefill) {
  return fmt::format("{}={}", mode_flag, is_prefill ? "prefill" : "decode");
}

std::int64_t size_given_by(const Strings& command_line, std::string_view flag) {
  return parse_number<std::int32_t>(value_of_flag(command_line, flag).value_or("")).value_or(1);
}

std::string recipient_of_arguments(std::string_view image, const Strings& command_line) {
  if (std::string engine = engine_of(command_line); !engine.empty()) return engine;
  if (command_line.size() > 1 && command_line[1] == "sim-engine") {
    return value_of_flag(command_line, "--imitate") == "sglang" ? "sglang" : "vllm";
  }
  if (const std::optional<size_t> script = find_script(command_line)) {
    return find_pattern(command_line[*script], R"(\b(vllm|sglang)(?: serve|\.)(?:\\\n|[^\n;&|])*\$\{?@)").value_or("");
  }
  // Images such as Amazon's start the engine themselves, and take only its flags.
  const bool has_only_flags = command_line.empty() || command_line.front().starts_with('-');
  return has_only_flags ? find_pattern(image, "(vllm|sglang)").value_or("") : "";
}

}  // namespace davit::engines
