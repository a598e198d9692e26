// The parts that a replica can play when a model's prefill is split from its decoding.
#pragma once

#include "api/object_meta.hpp"

namespace davit::api {

// llm-d's, on the pods of an endpoint or a pool.
inline constexpr std::string_view role_label = "llm-d.ai/role";
// On an endpoint's pods. Both roles have the same, and only replicas that agree in it exchange KV cache.
inline constexpr std::string_view revision_label = "davit.dev/revision";

// On an endpoint with roles. Its message reads "prefill 1/2 ready, decode 3/3 ready".
inline constexpr std::string_view roles_condition = "Roles";

enum class Role : std::uint8_t { both, prefill, decode };

// As the label has it.
std::string_view name_of_role(Role role);
// `both` for a pod without the label.
Role role_of(const ObjectMeta& pod);

// How one engine hands a prompt's KV cache to another.
enum class TransferProtocol : std::uint8_t {
  none,
  // Prefill answers first, and its kv_transfer_params go to the decoder, which can also work alone.
  vllm,
  // Both get the request at once, and meet in a bootstrap room. Neither can work alone.
  sglang,
};

// What a pod's engine was told about that.
struct KvTransfer {
  TransferProtocol protocol = TransferProtocol::none;
  // For how long vLLM keeps the blocks of a finished prefill.
  Duration lease = 30s;
  // Where SGLang's prefill listens for decoders.
  std::uint16_t bootstrap_port = 8998;

  bool operator==(const KvTransfer&) const = default;
};

// What a gateway needs of an endpoint's pdSpec.
struct Split {
  // Prompts of this many tokens or more are split. Without it, each request is weighed.
  std::optional<std::int64_t> threshold;

  bool operator==(const Split&) const = default;
};

std::optional<Split> read_split(const Json& spec);

// An endpoint with no roles has that of `both`.
ObjectKey deployment_of(const ObjectKey& endpoint, Role role);

}  // namespace davit::api
