// Lists and watches.
#pragma once

#include "standalone/server/api_request.hpp"

namespace davit::standalone {

// Pages follow the objects' keys, and all carry the first page's version, so a watch from it misses nothing.
Result<std::string> list_objects(const Store& store, const ApiRequest& request);
// Streams until the caller leaves, its timeout passes or `stop` is requested.
void watch_objects(const Store& store, const ApiRequest& request, http::Responder& responder,
                   const std::stop_token& stop);

}  // namespace davit::standalone
