// Puts the public half of an endpoint's certificate where its clients can fetch it.
#pragma once

#include "controllers/exposure/visit.hpp"

namespace davit::controllers::exposure {

// Into a ConfigMap, and into a bucket if one is named. It returns those places in words, and notes the second in the
// memo.
Result<std::string> publish_certificate(Visit& visit);

}  // namespace davit::controllers::exposure
