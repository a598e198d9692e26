// How endpoints differ on one machine from those on a cluster.
#pragma once

#include "controllers/endpoint/options.hpp"
#include "standalone/folders.hpp"

namespace davit::cli {

controllers::endpoint::Options one_machine(const standalone::Folders& folders, bool has_containers);

}  // namespace davit::cli
