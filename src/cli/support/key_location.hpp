// Where the commands about keys, teams and usage find them.
#pragma once

#include "cli/support/api_options.hpp"
#include "gateway/auth/key_store.hpp"
#include "usage/store.hpp"

namespace davit::cli {

// Where a gateway with this file of keys stores usage, unless it is told another place.
inline std::string usage_folder_beside(const std::string& keys_file) { return keys_file + ".usage"; }

void warn_of_damage(const Error& error);

struct KeyLocation {
  ApiOptions connection;
  std::string file;
  std::string usage_folder;

  struct Stores {
    const gateway::KeyStore& keys;
    const usage::Store& usage;
    // Null for files.
    const kube::Client* client = nullptr;
  };

  void add_options(Command& command);
  [[nodiscard]] Result<> with_stores(const std::function<Result<>(const Stores&)>& work) const;
};

}  // namespace davit::cli
