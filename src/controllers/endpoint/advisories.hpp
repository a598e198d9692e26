// Conditions that tell a user what Davit did differently from what a manifest asks, though the endpoint may work.
#pragma once

#include "api/ignored_fields.hpp"
#include "controllers/endpoint/state.hpp"

namespace davit::controllers::endpoint {

using EndpointConfigs = std::vector<std::shared_ptr<const api::EndpointConfig>>;

inline constexpr std::string_view name_taken_reason = "EndpointNameTaken";

// The fields, and annotations, that have no effect where `options` hold. `object` has had its defaults applied.
std::vector<api::IgnoredField> ignored_fields_of(const Json& object, const Options& options);

// `name_sharers` are the endpoints that share a model's or an endpoint's name with this one.
std::vector<Condition> collect_advisories(const api::EndpointConfig& config, const Options& options,
                                          const ReconcileResult& result, const Observed& observed,
                                          const EndpointConfigs& name_sharers);

}  // namespace davit::controllers::endpoint
