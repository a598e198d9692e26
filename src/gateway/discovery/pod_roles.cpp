#include "gateway/discovery/pod_roles.hpp"

#include <algorithm>

#include "api/group.hpp"
#include "routing/fingerprint.hpp"

namespace davit::gateway {
namespace {

// A DisaggregatedSet gives it to the pods of all its roles. A LeaderWorkerSet's own hash differs between them.
constexpr std::string_view set_revision_label = "disaggregatedset.x-k8s.io/revision";

}  // namespace

bool is_follower(const api::Pod& pod) {
  const std::string& index = pod.metadata.label(api::group_rank_label);
  return !index.empty() && index != "0";
}

api::Role pool_role_of(const api::Pod& pod) {
  return api::role_of(pod.metadata) == api::Role::prefill ? api::Role::prefill : api::Role::decode;
}

bool has_roles(const api::Pods& pods) {
  return std::ranges::any_of(pods, [](const api::PodPtr& pod) {
    const api::Role role = api::role_of(pod->metadata);
    return role == api::Role::prefill ||
           (role == api::Role::decode && pod->transfer.protocol == api::TransferProtocol::sglang);
  });
}

std::uint64_t revision_of(const api::Pod& pod, const ObjectKey& owner) {
  if (pod.transfer.protocol == api::TransferProtocol::none) return 0;
  const std::string name =
      fmt::format("{} {} {} {}", owner.text(), pod.metadata.label(api::revision_label),
                  pod.metadata.label(set_revision_label), std::to_underlying(pod.transfer.protocol));
  return routing::hash(name) | 1U;
}

}  // namespace davit::gateway
