// Where the model that `davit run` was given is: in a folder on this machine, or else on the hub.
#pragma once

#include "base/files.hpp"
#include "weights/hub.hpp"

namespace davit::cli {

struct ModelOrigin {
  // Empty for a model on the hub.
  fs::path folder;
  weights::HubModel hub;
  weights::Listing listing;

  static Result<ModelOrigin> find(const std::string& model);

  // Its config.json; null if it has none.
  [[nodiscard]] Result<Json> read_config() const;
};

}  // namespace davit::cli
