// How a container ended, and how that is put into words.
#pragma once

#include "base/clock.hpp"
#include "base/json.hpp"

namespace davit::api {

// The `terminated` state in a container's status.
struct ContainerExit {
  std::int64_t exit_code = 0;
  std::string reason;
  std::string message;
  std::string container_id;
  std::optional<WallTime> started_at;
  std::optional<WallTime> finished_at;

  static ContainerExit read(const Json& terminated);

  bool operator==(const ContainerExit&) const = default;
};

// Such as "exited with code 1: ValueError: ...". Output of several lines follows the first line.
std::string describe_exit(const ContainerExit& exit);

}  // namespace davit::api
