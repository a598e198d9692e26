// Events: notes on an object for the person who runs `describe`.
#pragma once

#include <cstdint>

#include "api/object_meta.hpp"
#include "kube/client.hpp"

namespace davit::kube {

enum class Severity : std::uint8_t { normal, warning };

// A repeat raises the count of the earlier Event. Failure is only logged, since nothing may depend on an Event.
void record_event(const Client& client, const api::ObjectMeta& object, Severity severity, std::string_view reason,
                  std::string_view message);

}  // namespace davit::kube
