// Turns a container's spec into a command for this machine, where mounts are real folders and there is no image.
#pragma once

#include "base/process.hpp"
#include "standalone/pods/host.hpp"

namespace davit::standalone {

struct Launch {
  // It inherits Davit's environment, under the container's own.
  Command command;
  // Real paths by mount path.
  StringMap mounts;

  // Another command in the same surroundings, for a probe or a hook.
  [[nodiscard]] Command beside(const Strings& arguments) const;
};

Result<Launch> prepare_launch(const PodHost& host, const Json& container);

}  // namespace davit::standalone
