// What engines are told, and what they answer, when one reads a prompt and another generates from its KV cache.
#pragma once

#include "api/roles.hpp"
#include "gateway/protocols/usage_reader.hpp"
#include "gateway/request/edited_body.hpp"

namespace davit::gateway {

// The members of a request's body that an exchange sets or depends on. The views are as in ParsedBody.
struct TransferFields {
  std::string_view stream;
  std::string_view max_tokens;
  std::string_view max_completion_tokens;
  std::string_view max_output_tokens;
  std::string_view min_tokens;
  std::string_view store;
  std::string_view echo;
  std::string_view prompt_logprobs;
  std::string_view kv_transfer_params;
  std::string_view bootstrap_host;
  std::string_view bootstrap_port;
  std::string_view bootstrap_room;

  // For a JSON body that has been through scan_body.
  static TransferFields find(std::string_view body);
};

// Whether the request has a model generate from a prompt. No other leaves KV cache that is worth handing on.
bool is_generation(std::string_view path, const ParsedBody& parsed);
// Why vLLM's decoder must read this request's prompt itself, in one word; empty if it need not.
std::string_view why_vllm_cannot_split(const ParsedBody& parsed, const TransferFields& fields);
// SGLang's decoder can do nothing alone, so what cannot be split is refused.
HttpResult<> check_sglang_can_split(const ParsedBody& parsed);

// What makes a decoder take a prompt's KV cache from a prefill replica.
struct Handoff {
  struct Member {
    std::string_view name;
    // These two are as for EditedBody::set.
    std::string_view present;
    std::string value;
  };

  std::vector<Member> members;
  // How much of the prompt was found in prefill's cache. It is empty if the decoder's own report can be believed.
  std::optional<std::uint64_t> cached_tokens;

  void add_to(EditedBody& body) const;
};

// Has a prefill replica answer in one piece, and for vLLM stop at the first token and keep the prompt's blocks.
void edit_for_prefill(api::TransferProtocol protocol, std::string_view path, const ParsedBody& parsed,
                      const TransferFields& fields, EditedBody& body);

struct PrefillAnswer {
  // vLLM's kv_transfer_params, as written; empty if it has kept no blocks.
  std::string parameters;
  Tokens tokens;

  // Empty unless `body` is a JSON object.
  static std::optional<PrefillAnswer> read(std::string body);
};

Handoff vllm_handoff(const TransferFields& fields, const PrefillAnswer& answer);
// It names a new room. Both engines must be sent it.
Handoff sglang_handoff(const TransferFields& fields, std::string_view prefill_host, std::uint16_t bootstrap_port);

// vLLM has no call that frees a finished prefill's blocks, but a decoder that rejects a request has those freed that
// it names. This is a body for /v1/completions that is sure to be rejected.
std::string rejected_completion(std::string_view parameters);

// Makes the usage in a decoder's answer, or in whole lines of its stream, say that `cached_tokens` were cached, and
// empties any kv_transfer_params, which name hosts inside the cluster.
void hide_transfer(std::string& answer, std::uint64_t cached_tokens);

}  // namespace davit::gateway
