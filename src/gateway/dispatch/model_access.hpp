// The name in a request is not always the model that answers: a path or a host leaves the body free to name an adapter,
// and some engines answer any name with their own model. So a key's grant is checked last against the chosen replica.
#pragma once

#include "gateway/dispatch/request_edits.hpp"

namespace davit::gateway {

// `model` is the name that the request is served under.
HttpResult<> check_grant(const RequestContext& context, std::string_view model, const Pool& pool, const Slot& slot);

}  // namespace davit::gateway
