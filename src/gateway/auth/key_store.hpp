// Where keys and teams are kept: as Secrets in Davit's own namespace, or in a file for a gateway that has no API.
#pragma once

#include <memory>

#include "base/atomic_value.hpp"
#include "gateway/auth/key_ring.hpp"
#include "kube/client.hpp"

namespace davit::gateway {

// What a store keeps current in a gateway.
struct KeyOutput {
  AtomicValue<KeyRing>& ring;
  Accounts& accounts;
  // Whether callers can sign in, and so have teams though there is no key.
  bool has_sign_in = false;

  // Where no secret could be stored, it is empty, and one that only this process knows must do.
  void publish(const std::vector<ApiKey>& keys, const std::vector<Team>& teams, std::string_view install_secret) const;
};

class KeyStore {
 public:
  static std::unique_ptr<KeyStore> in_file(fs::path path);
  static std::unique_ptr<KeyStore> in_secrets(const kube::Client& client, std::string ns);
  virtual ~KeyStore() = default;

  [[nodiscard]] virtual Result<std::vector<ApiKey>> list() const = 0;
  [[nodiscard]] virtual Result<std::vector<Team>> list_teams() const = 0;
  [[nodiscard]] virtual Result<> add(const ApiKey& key) const = 0;
  // These two lose nobody else's change. A team that is not there is added.
  [[nodiscard]] virtual Result<> edit(std::string_view id, const std::function<Result<>(ApiKey&)>& change) const = 0;
  [[nodiscard]] virtual Result<> edit_team(const std::string& name,
                                           const std::function<Result<>(Team&)>& change) const = 0;
  [[nodiscard]] virtual Result<> remove_team(const std::string& name) const = 0;
  // The secret from which signing keys are derived. The first call makes it.
  [[nodiscard]] virtual Result<std::string> install_secret() const = 0;
  // Until the store is destroyed. While the keys cannot be read, the last known ones hold.
  virtual Result<> publish_to(KeyOutput output) = 0;
};

// A manifest that declares the key.
Json secret_for_key(const ApiKey& key, const std::string& ns);

inline constexpr int key_format = 1;
inline constexpr size_t install_secret_bytes = 32;

inline Failure no_such_key(std::string_view id) {
  return fail(Code::not_found, "there is no key {}", id).next_step("`davit keys list` shows the ids");
}

inline Failure no_such_team(std::string_view name) {
  return fail(Code::not_found, "the team {} has no limits", name).next_step("`davit teams list` shows those that have");
}

}  // namespace davit::gateway
