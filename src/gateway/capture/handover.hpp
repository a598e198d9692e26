// On a cluster the spool goes with its pod. So a gateway that stops while a bucket is away passes what it holds to the
// other gateways, which deliver it with their own.
#pragma once

#include "gateway/shared.hpp"
#include "kube/client.hpp"

namespace davit::gateway::capture {

// For a gateway that no longer serves. It waits a while for another to start, if none has room. `ns` is where
// gateways register.
void hand_over_spool(const kube::Client& client, const std::string& ns, Shared& shared,
                     const std::function<bool()>& impatient);
// The other end, on the admin port.
void receive_batch(Shared& shared, const http::Incoming& request, http::Responder& responder);

}  // namespace davit::gateway::capture
