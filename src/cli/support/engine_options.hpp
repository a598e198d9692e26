// The flags that describe a modelled engine, which `davit sim-engine` and `davit simulate` share.
#pragma once

#include "cli/support/command.hpp"
#include "sim/engine.hpp"

namespace davit::cli {

void add_engine_options(Command& command, sim::Profile& profile);

}  // namespace davit::cli
