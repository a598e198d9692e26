// Everything that an endpoint's children are made from.
#pragma once

#include "api/endpoint_config.hpp"
#include "controllers/cache/model_cache_index.hpp"
#include "controllers/endpoint/options.hpp"

namespace davit::controllers::endpoint {

// The config is without the fields that cannot work here. Its source is completed by look-ups before anything is
// rendered.
struct Inputs : api::EndpointConfig {
  api::PodSettings settings;
  bool wants_all_files = false;
  const Options& options;
  // The one that it mounts.
  std::optional<cache::Match> cache;

  // What selects the endpoint's pods.
  [[nodiscard]] Json selector() const;
  // The selector, and the user's labels.
  [[nodiscard]] Json labels() const;
};

// Fails, naming the field, for an object that cannot work.
Result<Inputs> read_inputs(const Json& object, const Options& options);

// Changes exactly when the user's pods should be replaced. Davit's version and its helper image are no part of it, so
// an upgrade restarts no model.
std::string revision_of(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
