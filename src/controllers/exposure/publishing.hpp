// Puts the public half of an endpoint's certificate where its clients can fetch it.
#pragma once

#include "controllers/exposure/context.hpp"

namespace davit::controllers::exposure {

// Into a ConfigMap, and into a bucket if one is named. It returns those places in words, and notes the second in the
// context.
Result<std::string> publish_certificate(Context& context);

}  // namespace davit::controllers::exposure
