// Where keys are kept: as Secrets in Davit's own namespace, or in a file for a gateway that has no API.
#pragma once

#include <memory>

#include "base/atomic_value.hpp"
#include "gateway/auth/key_ring.hpp"
#include "kube/client.hpp"

namespace davit::gateway {

class KeyStore {
 public:
  static std::unique_ptr<KeyStore> in_file(fs::path path);
  static std::unique_ptr<KeyStore> in_secrets(const kube::Client& client, std::string ns);
  virtual ~KeyStore() = default;

  [[nodiscard]] virtual Result<std::vector<ApiKey>> list() const = 0;
  // Adds the key, or replaces the one with its id.
  [[nodiscard]] virtual Result<> save(const ApiKey& key) const = 0;
  // The secret from which signing keys are derived. The first call makes it.
  [[nodiscard]] virtual Result<std::string> install_secret() const = 0;
  // Keeps `ring` current until the store is destroyed. While the keys cannot be read, the last known ones hold.
  virtual Result<> publish_to(AtomicValue<KeyRing>& ring, PeerOutbox& outbox) = 0;
};

}  // namespace davit::gateway
