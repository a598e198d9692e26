// This machine's `davit up`, started in the background if none is running.
#pragma once

#include "kube/config.hpp"
#include "standalone/folders.hpp"

namespace davit::cli {

// Returns once its gateway has registered.
Result<kube::Config> ensure_server(const standalone::Folders& folders);

}  // namespace davit::cli
