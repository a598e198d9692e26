// The changes that an attempt makes to a request, and to its response.
#pragma once

#include "gateway/dispatch/request_context.hpp"
#include "gateway/protocols/response_editor.hpp"
#include "gateway/upstream/slot.hpp"
#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {

// What keeps the cached prompts of the caller's team apart from others' on this endpoint; empty if nothing is to. A
// salt of the caller's own divides them further.
std::string team_salt(const RequestContext& context, const api::Endpoint& endpoint);

// Whether the request is for an adapter that Davit has loaded, which the engine knows by a version's name.
bool is_for_loaded_adapter(const Slot& slot);
// The caller's adapter header, if it is to take the place of the body's model on this replica; otherwise empty.
std::string_view overriding_adapter(const RequestContext& context, const Replica& replica);

struct Edits {
  UpstreamRequest request;
  ResponseEdits response;
};

// For an attempt on the slot's replica.
Edits plan_edits(const RequestContext& context, const Slot& slot);
// The same for a prefill replica.
UpstreamRequest plan_prefill(const RequestContext& context, const Slot& slot, const TransferFields& fields);

}  // namespace davit::gateway
