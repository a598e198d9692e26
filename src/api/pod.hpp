// What a pod's status means, in either home.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/object.hpp"

namespace davit::api {

// Whether the pod may be given new work.
bool is_serving(const Json& pod);
// Whether all its containers have ended for good.
bool has_ended(const Json& pod);
std::int64_t restarts_of(const Json& pod);
// One word, as in kubectl's STATUS column.
std::string status_word(const Json& pod);

// Why a pod is not serving.
struct Obstacle {
  enum class Kind : std::uint8_t { starting, unscheduled, failing };

  Kind kind = Kind::starting;
  // One word, fit for a condition.
  std::string reason;
  std::string message;
};

// Empty for a pod that is serving.
std::optional<Obstacle> obstacle_of(const Json& pod);

}  // namespace davit::api
