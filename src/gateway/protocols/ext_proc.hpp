// What the endpoint picker's protocol says with ext_proc's messages.
#pragma once

#include "base/text.hpp"
#include "ext_proc.pb.h"
#include "gateway/request/local_reply.hpp"
#include "http/header_edits.hpp"

namespace davit::gateway::picker {

using ext_proc::Modes;
using ext_proc::ProcessingRequest;
using ext_proc::ProcessingResponse;

inline constexpr std::string_view process_method = "/envoy.service.ext_proc.v3.ExternalProcessor/Process";

// What a picker reads and writes.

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

// What a proxy writes and reads.

void add_headers(ext_proc::Headers& headers, const std::vector<http::Field>& fields);
void set_served_by(ProcessingRequest& message, const std::string& address);
// Without those that are not safe.
http::HeaderEdits edits_of(const ext_proc::HeaderMutation& mutation);
// From the metadata, or else from the header among `edits`; empty if neither names any.
std::string_view destination_of(const ProcessingResponse& response, const http::HeaderEdits& edits);

}  // namespace davit::gateway::picker
