// How a container's end is put into words.
#pragma once

#include "base/json.hpp"

namespace davit::api {

// From the `terminated` state in its status, such as "exited with code 1: ValueError: ...". Output of several lines
// follows the first line.
std::string describe_exit(const Json& exit);

}  // namespace davit::api
