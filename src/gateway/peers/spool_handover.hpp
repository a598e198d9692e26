// On a cluster the spool goes with its pod. So a gateway that stops while a bucket is away passes what it holds to the
// other gateways, which deliver it with their own.
#pragma once

#include "gateway/telemetry/capture/recorder.hpp"
#include "http/server.hpp"
#include "kube/client.hpp"

namespace davit::gateway::capture {

// For a gateway that no longer serves. It waits a while for another to start, if none has room. `ns` is where
// gateways register, and `own_token` tells this one's registration from theirs.
void hand_over_spool(const kube::Client& client, const std::string& ns, const std::string& own_token,
                     Recorder& recorder, const std::function<bool()>& is_interrupted);

// The other end, on the admin port.
void receive_batch(Recorder& recorder, const http::ServerRequest& request, http::Responder& responder);

}  // namespace davit::gateway::capture
