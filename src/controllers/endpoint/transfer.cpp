#include "controllers/endpoint/transfer.hpp"

#include "api/kv_transfer.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "engines/flags.hpp"
#include "engines/transfer.hpp"

namespace davit::controllers::endpoint {
namespace {

using api::TransferProtocol;

// What the worker's own flags ask for.
TransferProtocol given_protocol(const api::WorkerSpec& worker) {
  Json container{{"command", worker.command}, {"args", worker.args}};
  for (const api::EnvVar& variable : worker.env) container["env"].push_back(variable.verbatim);
  return api::read_kv_transfer(container).protocol;
}

// What it speaks once Davit has added its own.
TransferProtocol protocol_of(const api::WorkerSpec& worker) {
  if (const TransferProtocol given = given_protocol(worker); given != TransferProtocol::none) return given;
  const Strings words = command_line_of(worker);
  if (engines::mentions(words, engines::connector_flag) || engines::mentions(words, engines::mode_flag)) {
    return TransferProtocol::none;
  }
  const std::string engine = engines::recipient_of_arguments(worker.image, words);
  if (engine.empty()) return TransferProtocol::none;
  return engine == "vllm" ? TransferProtocol::vllm : TransferProtocol::sglang;
}

// Empty if the role's engine can play its part.
std::string why_role_cannot_transfer(const Inputs& inputs) {
  const Strings words = command_line_of(inputs.worker);
  const std::string_view role = api::name_of_role(inputs.role);
  const std::optional<std::string> mode = engines::value_of_flag(words, engines::mode_flag);
  if (mode && *mode != role && !mode->contains('$')) {
    return fmt::format("the {} role is given {} {}; remove that flag", role, engines::mode_flag, shorten(*mode, 40));
  }
  const std::int64_t stages = engines::size_given_by(words, "--pipeline-parallel-size");
  if (inputs.role == api::Role::decode && stages > 1 && protocol_of(inputs.worker) == TransferProtocol::vllm) {
    return fmt::format(
        "vLLM's decoders take no KV cache with a pipeline, and these have {} stages; use tensor parallelism", stages);
  }
  if (protocol_of(inputs.worker) != TransferProtocol::none) return {};
  if (engines::mentions(words, engines::connector_flag)) {
    return fmt::format(
        "the {} role's {} has no NixlConnector, whose protocol is the only one of vLLM's that Davit "
        "speaks; add it, or remove the flag",
        role, engines::connector_flag);
  }
  return fmt::format(
      "Davit knows how vLLM and SGLang transfer KV cache, and the {} role's engine is not known to be "
      "either; run one as the command, or from a script that passes \"$@\" to it",
      role);
}

Condition not_split(const Inputs& inputs, std::string reason, std::string_view cause) {
  return {std::string(transfer_condition), false, std::move(reason),
          fmt::format("decoders serve whole requests, and prefill runs 0 of its {}: {}",
                      counted(inputs.roles->prefill.replicas, "replica"), cause)};
}

}  // namespace

TransferPlan plan_transfer(const Inputs& inputs, const Json& cache_connector) {
  if (!inputs.is_split()) return {};
  const bool is_vllm = protocol_of(inputs.worker) == TransferProtocol::vllm;
  const bool is_prefill = inputs.role == api::Role::prefill;
  TransferPlan plan;
  if (given_protocol(inputs.worker) == TransferProtocol::none) {
    plan.arguments.push_back(is_vllm ? engines::nixl_flag(is_prefill, cache_connector)
                                     : engines::sglang_mode_flag(is_prefill));
  }
  plan.environment.push_back({{"name", is_vllm ? engines::nixl_host_variable : engines::sglang_host_variable},
                              {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
  return plan;
}

std::optional<Condition> find_transfer_obstacle(const Inputs& inputs) {
  if (!inputs.roles) return std::nullopt;
  const Inputs prefill = with_role(inputs, api::Role::prefill);
  const Inputs decode = with_role(inputs, api::Role::decode);
  for (const Inputs* role : {&decode, &prefill}) {
    if (const std::string cause = why_role_cannot_transfer(*role); !cause.empty()) {
      return not_split(inputs, "UnknownProtocol", cause);
    }
  }
  if (protocol_of(prefill.worker) != protocol_of(decode.worker)) {
    return not_split(inputs, "UnknownProtocol", "one role has vLLM's settings and the other SGLang's; use one engine");
  }
  // Only Davit's own programs run outside the container runtime.
  const bool is_davit = !inputs.worker.command.empty() && inputs.worker.command.front() == "davit";
  if (!inputs.options.has_nodes && inputs.options.runs_images && !is_davit) {
    return not_split(inputs, "NoNetwork",
                     "containers on one machine cannot reach each other at their pods' addresses; start davit up with "
                     "--runtime process");
  }
  return std::nullopt;
}

bool splits_every_request(const Inputs& inputs) { return protocol_of(inputs.worker) == TransferProtocol::sglang; }

std::optional<Condition> transfer_configured(const Inputs& inputs) {
  if (!inputs.is_split()) return inputs.transfer_obstacle;
  if (protocol_of(inputs.worker) == TransferProtocol::vllm) {
    return Condition{std::string(transfer_condition), true, "Nixl", "decoders take KV cache through vLLM's NIXL"};
  }
  return Condition{std::string(transfer_condition), true, "Sglang",
                   "every request uses both roles, which meet through SGLang's bootstrap server"};
}

}  // namespace davit::controllers::endpoint
