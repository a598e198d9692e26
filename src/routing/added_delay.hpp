// The rule behind prefixaware and kvaware: a request goes where it adds the least delay, its own and that of others.
#pragma once

#include "routing/strategy.hpp"

namespace davit::routing {

Choice least_added_delay(std::span<Replica* const> candidates, const Request& request, const RoutingContext& context);

// The seconds that it takes the replica to have the LoRA adapter `model` ready; zero for a model that is no adapter.
double adapter_delay(const Replica& replica, std::string_view model);

}  // namespace davit::routing
