// Certificates in AWS Certificate Manager. Each is asked for in the region that its ARN names.
#pragma once

#include "aws/client.hpp"
#include "http/identity.hpp"

namespace davit::aws {

// With its chain. Fails for one that was never issued, or was revoked, but not for one that has expired.
Result<std::string> get_certificate(const std::string& arn, const std::stop_token& stop);
// With its key, which ACM gives out only for private certificates and for public ones that were asked for so.
Result<http::Identity> export_certificate(const std::string& arn, const std::stop_token& stop);

}  // namespace davit::aws
