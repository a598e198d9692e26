// What `davit run` says of an engine's start, which can take minutes: its progress, and why it failed.
#pragma once

#include <thread>

#include "kube/client.hpp"

namespace davit::cli {

// Writes to standard error until the thread is stopped, and is silent while none of the endpoint's replicas is
// starting.
std::jthread report_startup(const kube::Client& client, const ObjectKey& endpoint);

// Fails, with the reason in its status, if the endpoint's deployment has.
Result<> check_started(const Json& object);

}  // namespace davit::cli
