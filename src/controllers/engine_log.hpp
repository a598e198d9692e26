// Finds why an engine exited. A pod's status has only the last lines of its log, which are the end of a stack trace.
#pragma once

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers {

// The engine's own error, from the log of a container's present run or its previous one; empty if that names none.
// `last_lines` are searched instead if the log cannot be read.
std::string read_root_cause(const kube::Client& client, const api::Pod& pod, const std::string& container,
                            bool is_previous, const std::string& last_lines = "");

}  // namespace davit::controllers
