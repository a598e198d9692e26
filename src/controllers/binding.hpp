// Keeps a claim from waiting for a volume that was made together with it.
#pragma once

#include "kube/cache.hpp"

namespace davit::controllers {

// Kubernetes' binder gives up on a claim whose volume changes under it, until its next pass up to 15 seconds later or
// the claim's next edit. So a pending claim is edited, once for each phase of its volume. Either may be null.
Result<> hasten_binding(const kube::Client& client, const kube::Object& claim, const kube::Object& volume);

}  // namespace davit::controllers
