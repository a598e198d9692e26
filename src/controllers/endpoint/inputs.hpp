// Everything that an endpoint's children are made from.
#pragma once

#include "api/child_names.hpp"
#include "api/endpoint_config.hpp"
#include "controllers/cache/model_cache_index.hpp"
#include "controllers/endpoint/cluster_traits.hpp"
#include "controllers/endpoint/options.hpp"

namespace davit::controllers::endpoint {

// The config is without the fields that cannot work here. Its source is completed by look-ups before anything is
// rendered. Where there are roles, its worker and its replica counts are those of `role`.
struct Inputs : api::EndpointConfig {
  api::PodSettings settings;
  bool wants_all_files = false;
  const Options& options;
  // The one that it mounts.
  std::optional<cache::Match> cache;
  // The name of the one that it should have made for it; empty if none.
  std::string own_cache;
  // These two are known only while a template is rendered. The size is zero if it cannot be learned.
  ClusterTraits traits;
  std::uint64_t weights_bytes = 0;
  api::Role role = api::Role::both;
  // Why the roles cannot work together; empty if they can, or there are none.
  std::optional<Condition> transfer_obstacle;

  [[nodiscard]] bool is_split() const { return roles && !transfer_obstacle; }
  [[nodiscard]] std::string container_name() const { return api::dns_label_for(endpoint.key.name); }
  // For every child: what finds the endpoint where the selector cannot hold its name.
  [[nodiscard]] Json annotations() const;
  // The worker's limits and requests together.
  [[nodiscard]] api::ResourceList accelerators() const;
  // What selects the endpoint's pods, of every role.
  [[nodiscard]] Json selector() const;
  // The selector, and the user's labels.
  [[nodiscard]] Json labels() const;
};

// Fails, naming the field, for an object that cannot work. Where there are roles, they are the decoders'.
Result<Inputs> read_inputs(const Json& object, const Options& options);
// Those of another role. Without roles, they stay as they are.
Inputs with_role(Inputs inputs, api::Role role);

// Changes exactly when the user's pods should be replaced. Davit's version and its helper image are no part of it, so
// an upgrade restarts no model. It is the same for both roles.
std::string revision_of(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
