// The objects that a command's arguments name: "KIND", "KIND NAME...", "KIND/NAME...", a selector, or manifests.
#pragma once

#include "api/manifest.hpp"
#include "api/object_meta.hpp"
#include "cli/support/api_options.hpp"

namespace davit::cli {

struct Reference {
  const api::Kind* kind = nullptr;
  // Without a name, it stands for all of the kind that the selector picks.
  ObjectKey key;
};

struct Selected {
  const api::Kind* kind = nullptr;
  Json object;
};

struct Selection {
  ApiOptions connection;
  Strings words;
  Strings files;
  std::string labels;
  bool all_namespaces = false;
  bool ignore_missing = false;

  void add_options(Command& command);
  // With no words, these are the endpoints.
  [[nodiscard]] Result<std::vector<Reference>> references(const kube::Client& client) const;
  [[nodiscard]] Result<std::vector<Selected>> fetch(const kube::Client& client) const;
  // For a command that changes things: it must be told which, or be given --all.
  [[nodiscard]] Result<> require_names(const kube::Client& client, bool all) const;
};

// Where a manifest's object goes. `given` is the -n option, which must not contradict it.
Result<ObjectKey> key_for(const api::Manifest& manifest, const std::string& given, const std::string& fallback);
// The pods of an endpoint or a Deployment, oldest first. Any other kind has none.
Result<std::vector<Json>> pods_of(const kube::Client& client, const Selected& owner);
// The other pods of the replica that `leader` leads, by rank; none if it is on one node.
Result<std::vector<Json>> workers_of(const kube::Client& client, const api::ObjectMeta& leader);

}  // namespace davit::cli
