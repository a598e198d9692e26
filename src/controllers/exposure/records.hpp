// Keeps an endpoint's records in Route 53. Each is noted in its Secret before it is written, so that none is ever lost
// track of.
#pragma once

#include "controllers/exposure/context.hpp"

namespace davit::controllers::exposure {

struct DnsOutcome {
  // Active, Pending or Error; empty if no record is wanted and none is left.
  std::string health;
  std::string message;
};

// The wanted record is written, and the others are removed once it resolves.
DnsOutcome ensure_records(Context& context);

std::optional<api::DnsStatus> describe_records(const Context& context, const DnsOutcome& outcome);

}  // namespace davit::controllers::exposure
