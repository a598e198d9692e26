// Decides which pod template a Deployment should have, and how it may get there. A new replica normally starts before
// an old one stops. Where there is no room for it and no node is coming, replicas are replaced in place; and since a
// failure then costs capacity, the template that last served is put back.
#pragma once

#include "api/deployment.hpp"
#include "api/pod.hpp"
#include "controllers/endpoint/inputs.hpp"
#include "controllers/endpoint/node_outlook.hpp"

namespace davit::controllers::endpoint {

// What a manifest leaves open about its source. All is empty if nothing was looked up.
struct SourceLookup {
  // Of a hub repository: its commit, or else why there is none.
  std::string commit;
  std::string commit_error;
  // Of a file system.
  std::string dns_name;
  std::string mount_name;

  static SourceLookup read(const Json& stored);
  [[nodiscard]] Json json() const;
};

// What the controller remembers. It is kept on the Deployment, so that it changes in the same write as the template.
struct RolloutState {
  Json wanted;
  // The template before it that had a serving pod; null if there is none.
  Json fallback;
  bool in_place = false;
  // Why the wanted template was given up; empty unless it was.
  std::string rejection;
  // Since when a new replica has had no room, with no old one about to free any.
  std::string starved_since;
  // A ReplicaSet backs off from a quota's refusal, and tries again at once only when its annotations change. They are
  // copies of the Deployment's, so this number grows while the room that an old replica freed is waited for.
  std::int64_t quota_retries = 0;
  // What the wanted template requests disk for, or else why it requests none, if it should.
  std::uint64_t weights_bytes = 0;
  std::string size_error;
  // Why the wanted template was rendered again without a compile cache on the node; empty unless it was.
  std::string compile_cache_error;
  // The spec.replicas that was last acted on. Until it changes, the count is left to whoever else sets it.
  std::int64_t replicas = 0;
  // Stands there while an autoscaler has the count, so that spec.replicas is acted on again when it goes.
  static constexpr std::int64_t autoscaled = -1;
  // The source's origin, and what was looked up about it.
  std::string origin;
  SourceLookup looked_up;
  // Keeps the old replicas until the other role has a new one too. It is found anew at each step, and not stored.
  enum class Hold : std::uint8_t {
    none,
    // No new replica of this role is ready either.
    starting,
    waiting,
  };
  Hold hold = Hold::none;

  [[nodiscard]] const Json& active() const { return rejection.empty() ? wanted : fallback; }
  [[nodiscard]] std::string wanted_revision() const;
  [[nodiscard]] std::string active_revision() const;

  static RolloutState read(const api::Deployment& deployment);
  void write(Json& deployment) const;
};

// One Deployment and its pods.
struct Observed {
  // Null if there is none.
  std::shared_ptr<const api::Deployment> deployment;
  api::Pods pods;
  // Looked up only while a serving replica's fate depends on it.
  NodeOutlook outlook;

  [[nodiscard]] std::int64_t desired_replicas() const { return deployment ? deployment->spec.replicas : 0; }
  [[nodiscard]] RolloutState rollout() const;
  // Whether the Deployment's status speaks of its present spec.
  [[nodiscard]] bool is_settled() const;
  [[nodiscard]] bool is_past_deadline() const;
  // Why the API refuses to create pods of `revision`; empty unless some are missing for that reason.
  [[nodiscard]] std::string refusal_for(const std::string& revision) const;
};

// The other role of a split endpoint.
struct Partner {
  const RolloutState& rollout;
  const Observed& observed;
};

inline constexpr std::string_view past_deadline_rejection = "no replica was ready within maxDeployTimeInSeconds";

inline bool is_quota_refusal(std::string_view refusal) { return refusal.contains("exceeded quota"); }
bool is_host_path_refusal(std::string_view refusal);

// Whether `advance_rollout` will render a template, for which the inputs must then be complete.
bool needs_template(const RolloutState& rollout, const Inputs& inputs, const Observed& observed);
RolloutState advance_rollout(RolloutState rollout, const Inputs& inputs, const Observed& observed, WallTime now,
                             const Partner* partner = nullptr);

}  // namespace davit::controllers::endpoint
