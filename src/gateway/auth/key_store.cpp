#include "gateway/auth/key_store.hpp"

#include "base/encoding.hpp"

namespace davit::gateway {

void KeyOutput::publish(const std::vector<ApiKey>& keys, const std::vector<Team>& teams,
                        std::string_view install_secret) const {
  static const std::string own_secret = random_bytes(install_secret_bytes);
  accounts.set_teams(teams);
  ring.set(KeyRing(keys, install_secret.empty() ? own_secret : install_secret, accounts));
}

}  // namespace davit::gateway
