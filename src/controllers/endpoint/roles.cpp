#include "controllers/endpoint/roles.hpp"

#include "api/handover.hpp"
#include "controllers/endpoint/state.hpp"

namespace davit::controllers::endpoint {
namespace {

bool needs_prefill(const api::Pod& pod) {
  return api::role_of(pod.metadata) == api::Role::decode && pod.transfer.protocol == api::TransferProtocol::sglang;
}

// Those to which gateways send requests.
api::Pods in_service(api::Pods pods, WallTime now) {
  if (const auto handover = api::find_handover(pods, now)) return {handover->evicted};
  std::erase_if(pods, [](const api::PodPtr& pod) { return !api::is_serving(*pod); });
  return pods;
}

}  // namespace

Observed ObservedRoles::together() const {
  Observed all = decode;
  all.pods.insert(all.pods.end(), prefill.pods.begin(), prefill.pods.end());
  if (!decode.deployment) all.deployment = prefill.deployment;
  if (!decode.deployment || !prefill.deployment) return all;

  using Status = api::Deployment::Status;
  api::Deployment sum = *decode.deployment;
  sum.spec.replicas += prefill.deployment->spec.replicas;
  for (const auto count : {&Status::replicas, &Status::updated_replicas, &Status::ready_replicas,
                           &Status::available_replicas, &Status::unavailable_replicas}) {
    sum.status.*count += prefill.deployment->status.*count;
  }
  all.deployment = std::make_shared<const api::Deployment>(std::move(sum));
  return all;
}

bool decoders_need_prefill(const RolloutState& rollout, const Observed& decode) {
  // A rollback may bring such decoders back.
  const auto would_need = [](const Json& pod_template) { return needs_prefill(api::Pod::read(pod_template)); };
  return would_need(rollout.active()) || (rollout.rejection.empty() && would_need(rollout.fallback)) ||
         std::ranges::any_of(decode.pods,
                             [](const api::PodPtr& pod) { return needs_prefill(*pod) && api::is_serving(*pod); });
}

std::int64_t count_answering(const ObservedRoles& observed, WallTime now) {
  const api::Pods prefill = in_service(observed.prefill.pods, now);
  return std::ranges::count_if(in_service(observed.decode.pods, now), [&](const api::PodPtr& decoder) {
    return !needs_prefill(*decoder) || std::ranges::any_of(prefill, [&](const api::PodPtr& pod) {
      return pod->metadata.label(api::revision_label) == decoder->metadata.label(api::revision_label);
    });
  });
}

Condition describe_roles(const api::PdSpec& roles, const ObservedRoles& observed) {
  Strings parts;
  bool is_whole = true;
  for (const auto& [role, seen] :
       {std::pair(api::Role::prefill, &observed.prefill), std::pair(api::Role::decode, &observed.decode)}) {
    const std::int64_t desired = seen->deployment ? seen->desired_replicas() : roles.of(role).replicas;
    const std::int64_t ready = count_serving(*seen);
    parts.push_back(fmt::format("{} {}/{} ready", api::name_of_role(role), ready, desired));
    is_whole = is_whole && ready >= desired;
  }
  return {std::string(api::roles_condition), is_whole, is_whole ? "AllReady" : "SomeNotReady", join(parts, ", ")};
}

}  // namespace davit::controllers::endpoint
