// A pod's volumes and mounts, which api::Pod leaves out since only an agent needs them.
#pragma once

#include "base/json.hpp"

namespace davit::api {

struct PodVolumes {
  // Each is empty for a volume of another type.
  struct Volume {
    std::string host_path;
    std::string claim;
  };

  std::vector<Volume> volumes;
  // Of every container's mounts.
  Strings sub_paths;

  static PodVolumes read(const Json& pod);
};

}  // namespace davit::api
