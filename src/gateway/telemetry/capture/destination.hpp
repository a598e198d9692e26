// Where one endpoint's records go, and under which names.
#pragma once

#include "api/endpoint.hpp"
#include "api/grants.hpp"

namespace davit::gateway::capture {

// What a gateway's administrator allows.
struct Permissions {
  api::Grants grants;
  // For an endpoint that names no place. It needs no grant.
  std::string default_uri;
  // Whether file:// is a place.
  bool allows_folders = false;
};

struct Destination {
  ObjectKey endpoint;
  // s3://BUCKET/PREFIX or file:///FOLDER, with no slash at its end.
  std::string root;
  std::string endpoint_name;
  std::array<std::string, api::tiers.size()> kms_keys;

  bool operator==(const Destination&) const = default;
};

// For an endpoint that has `capture`.
Result<Destination> find_destination(const api::Endpoint& endpoint, const Permissions& permissions);

Json write_destination(const Destination& destination);
Destination read_destination(const Json& stored);

// Its folder below the root.
std::string_view folder_of(api::CaptureTier tier);
// The name, below the root, of the batch with this UUID of version 7.
std::string object_name(const Destination& destination, api::CaptureTier tier, const std::string& batch_id,
                        std::string_view region);

}  // namespace davit::gateway::capture
