// The commands that run until they are stopped. Each is defined in the file of its name.
#pragma once

#include "cli/support/command.hpp"

namespace davit::cli {

void add_up(Command& davit);
void add_gateway(Command& davit);
void add_operator(Command& davit);
void add_agent(Command& davit);

}  // namespace davit::cli
