// Turns a service's error, in XML or JSON, into one of ours.
#pragma once

#include "http/client.hpp"

namespace davit::aws {

Failure refusal(std::string_view service, const http::Response& response);

}  // namespace davit::aws
