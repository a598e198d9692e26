// A pod's /log subresource.
#pragma once

#include "standalone/folders.hpp"
#include "standalone/server/api_request.hpp"

namespace davit::standalone {

// An error means that nothing has been sent.
Result<> send_log(const Registry& registry, const Folders& folders, const ApiRequest& request,
                  http::Responder& responder);

}  // namespace davit::standalone
