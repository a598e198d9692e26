// Why a container of a group has exited. Its log is about to go with its pod, so this is all that will be left of it.
#pragma once

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers::group {

// Such as "chat-x-1 exited with code 1: ValueError: ...".
std::string last_words(const kube::Client& client, const api::Pod& pod, const std::string& container);

}  // namespace davit::controllers::group
