// What holds up a replica's download. A pod's status cannot say, so the end of the download's log is read.
#pragma once

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers::endpoint {

// Of the first of these pods that is fetching its model: the rate limit that it waits on, or an empty text. Nothing if
// none is fetching.
std::optional<std::string> find_fetch_wait(const kube::Client& client, const api::Pods& pods);

}  // namespace davit::controllers::endpoint
