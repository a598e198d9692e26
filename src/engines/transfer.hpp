// The settings with which engines hand a prompt's KV cache from a prefill replica to a decoder.
#pragma once

#include "base/json.hpp"

namespace davit::engines {

inline constexpr std::string_view connector_flag = "--kv-transfer-config";
inline constexpr std::string_view mode_flag = "--disaggregation-mode";
// The address that an engine gives its peers. vLLM's is otherwise localhost, and SGLang guesses.
inline constexpr std::string_view nixl_host_variable = "VLLM_NIXL_SIDE_CHANNEL_HOST";
inline constexpr std::string_view sglang_host_variable = "SGLANG_HOST_IP";

// `other` is a connector to run beside NIXL's, or null.
std::string nixl_flag(bool is_prefill, const Json& other);
std::string sglang_mode_flag(bool is_prefill);

// A parallel size, such as "--tensor-parallel-size", under any of its names. One if it is not given as a number.
std::int64_t size_given_by(const Strings& command_line, std::string_view flag);

// "vllm" or "sglang" if that engine, or `davit sim-engine` in its place, gets whatever is added to a container's
// command line. Empty otherwise.
std::string recipient_of_arguments(std::string_view image, const Strings& command_line);

}  // namespace davit::engines
