// Keeps a directory of one pool, over engines that are named on the command line. Each address of a name is a replica,
// and names are looked up again every few seconds.
#pragma once

#include "gateway/roster.hpp"
#include "gateway/shared.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {

class Backends {
 public:
  struct Options {
    Strings urls;
    // The ZeroMQ addresses of their cache events and of replay, in the same order; empty for the usual ports.
    Strings events;
    Strings replays;
    // Files that hold their keys: none, one for all, or one for each.
    Strings key_files;
    // A file of the authorities to trust, in place of the system's; may be empty.
    std::string authority_file;
    Policy policy;
    api::RoutingSettings routing;
    api::RequestLimits limits;
  };
  struct Backend {
    // Its hosts are as they were given.
    Whereabouts where;
    std::string key_file;
    Strings addresses;
  };

  // Fails for options that cannot work. `shared` must outlive the result.
  static Result<std::unique_ptr<Backends>> start(const Options& options, Shared& shared);
  Backends(std::vector<Backend> backends, Route route, Shared& shared);

 private:
  void look_up(Backend& backend);
  [[nodiscard]] Whereabouts whereabouts_of(const Backend& backend, const std::string& address) const;
  void rebuild();

  std::vector<Backend> backends_;
  Route route_;
  Shared& shared_;
  std::shared_ptr<const Catalogue> listed_;
  // By host: what was last logged of its look-ups.
  StringMap complaints_;
  kube::WorkQueue queue_;
  Roster roster_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
