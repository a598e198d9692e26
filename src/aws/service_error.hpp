// Turns a service's error, in XML or JSON, into one of ours.
#pragma once

#include "http/client.hpp"

namespace davit::aws {

Failure service_error(std::string_view service, const http::Response& response);
// Whether `error` is a refusal that asks for fewer requests.
bool is_throttling(const Error& error);

}  // namespace davit::aws
