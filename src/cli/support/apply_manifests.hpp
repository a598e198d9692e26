// Sends manifests to the API, for `davit apply` and `davit up -f`.
#pragma once

#include "api/manifest.hpp"
#include "kube/client.hpp"

namespace davit::cli {

struct ApplyOptions {
  // The -n option.
  std::string ns;
  bool dry_run = false;
  bool create_namespaces = false;
};

// The server checks them all before any is stored. `report` gets a line for each object.
Result<> apply_manifests(const kube::Client& client, std::vector<api::Manifest> manifests, const ApplyOptions& options,
                         const std::function<void(std::string_view)>& report);

}  // namespace davit::cli
