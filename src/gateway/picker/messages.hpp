// What the endpoint picker's protocol says with ext_proc's messages.
#pragma once

#include "base/text.hpp"
#include "ext_proc.pb.h"
#include "gateway/request/local_reply.hpp"

namespace davit::gateway::picker {

using ext_proc::Modes;
using ext_proc::ProcessingRequest;
using ext_proc::ProcessingResponse;

// Empty if it is absent.
std::string_view header_of(const ext_proc::Headers& headers, std::string_view name);
void set_header(ext_proc::HeaderMutation& mutation, std::string_view name, std::string_view value);

// The only addresses that the proxy will accept, as IP:PORT or IP; no list if it names none.
std::optional<Strings> subset_hint(const ProcessingRequest& message);
// The address that the proxy says has answered; empty if it does not say.
std::string_view served_by(const ProcessingRequest& message);

// `reply` is the part of `response` that answers the proxy's message. The proxy tries the addresses in order.
void set_destination(ProcessingResponse& response, ext_proc::Reply& reply, const Strings& addresses);
void set_chunk(ext_proc::Reply& reply, std::string_view bytes, bool is_last);
ProcessingResponse immediate_response(const LocalReply& reply, std::string_view request_id);

}  // namespace davit::gateway::picker
