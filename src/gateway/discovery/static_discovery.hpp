// Keeps a route table of one back end, over the engines that --backend names. Each address of a name is a replica, and
// names are looked up again every few seconds.
#pragma once

#include "gateway/discovery/route_table_publisher.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {

class StaticDiscovery {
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
    RoutingPolicy policy;
    api::RoutingSettings routing;
    api::RequestLimits limits;
  };
  // One URL, and what it leads to.
  struct Host {
    // Its names are as they were given.
    ReplicaSpec spec;
    std::string key_file;
    Strings addresses;
  };

  // Fails for options that cannot work.
  static Result<std::unique_ptr<StaticDiscovery>> start(const Options& options, DiscoveryOutput output);

  StaticDiscovery(std::vector<Host> hosts, const Options& options, DiscoveryOutput output);

 private:
  void look_up(Host& host);
  [[nodiscard]] ReplicaSpec replica_spec(const Host& host, const std::string& address) const;
  void rebuild();

  std::vector<Host> hosts_;
  std::shared_ptr<const ModelList> listed_;
  // By host: what was last logged of its look-ups.
  StringMap last_errors_;
  kube::WorkQueue queue_;
  RouteTablePublisher publisher_;
  Backend backend_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
