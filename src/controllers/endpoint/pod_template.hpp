// The pod that runs one replica of an endpoint.
#pragma once

#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

// Begins with `revision_of` the inputs that a pod was made from.
using api::revision_label;
inline constexpr std::string_view disk_resource = "ephemeral-storage";

Json render_pod_template(const Inputs& inputs);
// Whether a stored template still serves for the inputs, though another version of Davit may have rendered it.
bool is_made_from(const Json& pod_template, const Inputs& inputs);
// For a worker that has neither a command nor arguments.
Strings default_arguments(const Inputs& inputs);
Strings command_line_of(const api::WorkerSpec& worker);
// Of a container that has been rendered.
Strings command_line_of(const Json& container);

}  // namespace davit::controllers::endpoint
