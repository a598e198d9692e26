// Turns a service's error, in XML or JSON, into one of ours.
#pragma once

#include "http/client.hpp"

namespace davit::aws {

struct ErrorBody {
  // Such as "AccessDenied".
  std::string name;
  std::string message;
  // The one that the request should have been signed for; empty unless that was its fault.
  std::string region;

  static ErrorBody read(const http::Response& response);
};

// What AWS's own clients would try again has Code::unavailable.
Failure service_error(std::string_view service, const http::Response& response);
// Whether `error` is a refusal that asks for fewer requests.
bool is_throttling(const Error& error);

}  // namespace davit::aws
