// A directory of one pool, over engines that are named on the command line.
#pragma once

#include "gateway/monitor.hpp"
#include "gateway/shared.hpp"

namespace davit::gateway {

struct Backends {
  Strings urls;
  // The ZeroMQ addresses of their cache events and of replay, in the same order; empty for the usual ports.
  Strings events;
  Strings replays;
  Policy policy;
  api::RequestLimits limits;
};

Result<Directory> fixed_directory(const Backends& backends, const Settings& settings, Monitor& monitor);

}  // namespace davit::gateway
