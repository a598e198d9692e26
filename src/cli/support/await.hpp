// Waits for an object to come to some state.
#pragma once

#include "cli/support/selection.hpp"

namespace davit::cli {

// `is_met` is given null while the object does not exist. Running out of time is an error that says how things stand.
Result<> await_object(const kube::Client& client, const Reference& object, TimePoint deadline,
                      const std::function<Result<bool>(const Json&)>& is_met);

}  // namespace davit::cli
