// What an install needs that a chart cannot hold, since it is random or depends on what the cluster has: CRDs, tokens
// and the first key. The operator makes them as it starts, so the chart renders the same every time.
#pragma once

#include "cli/support/command.hpp"
#include "cli/support/crds.hpp"

namespace davit::cli {

struct Installation {
  bool installs_crds = false;
  // What the Secrets' names begin with; empty if none is to be made.
  std::string release;
  bool makes_first_key = false;
  ServedApis apis;
  std::string own_ns;
  std::string agent_ns;
  // Their Deployment; empty if the operator does not size them.
  std::string gateways;

  void add_options(Command& command);

  // Each may be repeated, and run by several operators at once. No token or key that exists is ever replaced.
  [[nodiscard]] Result<> complete(const kube::Client& client) const;
  // What must be done before Helm installs or upgrades anything else.
  [[nodiscard]] Result<> prepare(const kube::Client& client) const;

 private:
  [[nodiscard]] std::vector<ObjectKey> token_secrets() const;
  [[nodiscard]] Result<> ensure_first_key(const kube::Client& client) const;
};

}  // namespace davit::cli
