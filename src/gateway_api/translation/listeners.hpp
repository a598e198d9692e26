// Decides which of a Gateway's listeners can serve, and why the others cannot.
#pragma once

#include "gateway_api/translation/translation.hpp"

namespace davit::gateway_api {

// For a Gateway of one of Davit's classes. The result has no routes yet.
TranslatedGateway translate_gateway(const std::shared_ptr<const Gateway>& gateway, const Objects& objects);

}  // namespace davit::gateway_api
