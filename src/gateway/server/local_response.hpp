// The bytes of an answer that the gateway gives itself.
#pragma once

#include "gateway/protocols/protocol.hpp"

namespace davit::gateway {

FormattedReply format_refusal(const LocalReply& reply, const Request& request);
std::string format_local_head(const FormattedReply& reply, const Request& request);

}  // namespace davit::gateway
