// Warns of keys that are granted a model which nothing serves, as happens when a name is misspelt.
#pragma once

#include "base/log.hpp"
#include "gateway/auth/key_ring.hpp"
#include "gateway/dispatch/route_match.hpp"

namespace davit::gateway {

class GrantCheck {
 public:
  // It looks only when the keys have changed, and warns of each grant once.
  void run(const std::shared_ptr<const KeyRing>& keys, const RouteTable& table) {
    if (!keys || table.by_model.empty() || std::exchange(checked_, keys).lock() == keys) return;
    for (const auto& [id, caller] : keys->callers()) {
      for (const std::string& model : caller->key.models) {
        if (caller->key.revoked || backend_for_model(model, table, &caller->key) != nullptr) continue;
        if (warned_.emplace(id, model).second) {
          log::warning("the key {} is granted \"{}\", which names no model", id, model);
        }
      }
    }
  }

 private:
  std::weak_ptr<const KeyRing> checked_;
  std::set<std::pair<std::string, std::string>> warned_;
};

}  // namespace davit::gateway
