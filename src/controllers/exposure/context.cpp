#include "controllers/exposure/context.hpp"

#include "base/digest.hpp"

namespace davit::controllers::exposure {

ObjectKey Context::secret_key() const {
  return {options.home_ns, "davit-names-" + sha256_hex(key().text()).substr(0, 20)};
}

Result<> Context::load() {
  if (const Result<Json> stored = client.get(kube::secrets, secret_key()); !failed_with(stored, Code::not_found)) {
    secret = TRY(stored);
    names = TRY(api::read_served_names(secret));
  }
  saved = names;
  // A successor of the same name takes over the records, which bear that name, but no key.
  if (names.uid != config.metadata.uid) {
    names = {.endpoint = saved.endpoint, .uid = config.metadata.uid, .records = saved.records};
  }
  return {};
}

Result<> Context::save() {
  if (names.certificates.empty() && names.records.empty()) {
    if (!secret.is_null()) TRY(kube::ignore_missing(client.remove(kube::secrets, secret_key())));
    secret = nullptr;
  } else if (names != saved || secret.is_null()) {
    Json changed = secret.is_null() ? kube::secrets.stub(secret_key()) : secret;
    api::write_served_names(names, changed);
    secret = TRY(secret.is_null() ? client.create(kube::secrets, changed) : client.replace(kube::secrets, changed));
  }
  saved = names;
  return {};
}

}  // namespace davit::controllers::exposure
