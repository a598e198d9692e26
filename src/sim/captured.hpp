// Turns what dataCapture recorded into a request of a trace.
#pragma once

#include "base/json.hpp"
#include "sim/trace.hpp"

namespace davit::sim {

// Lengths are the engine's own counts where the answer has them, and otherwise estimates. Its time is since 1970.
Result<Arrival> read_captured(const Json& record);

}  // namespace davit::sim
