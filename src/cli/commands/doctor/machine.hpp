// The checks of this machine, for `davit up` and `davit run`.
#pragma once

#include "base/files.hpp"
#include "cli/commands/doctor/finding.hpp"

namespace davit::cli::doctor {

Findings check_machine(const fs::path& data_folder);
// Whether the hub that `variables` name answers from here, and takes their token.
Finding check_hub(const StringMap& variables);

}  // namespace davit::cli::doctor
