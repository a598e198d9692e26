// The routing rules of other projects, restated from their published descriptions with their default settings. They are
// models of the peers, and not their programs.
#pragma once

#include <memory>

#include "sim/replay.hpp"

namespace davit::bench {

struct Peer {
  std::string name;
  std::function<std::unique_ptr<sim::Balancer>(std::span<const sim::Profile>)> make;
};

std::vector<Peer> peers();

}  // namespace davit::bench
