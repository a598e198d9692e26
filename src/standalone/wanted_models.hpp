// The models that a data folder's endpoints would fetch if they started a replica now.
#pragma once

#include <set>

#include "standalone/folders.hpp"

namespace davit::standalone {

// Their URIs. It reads the database, so `davit up` need not be running.
Result<std::set<std::string>> find_wanted_models(const Folders& folders);

}  // namespace davit::standalone
