// The line of JSON in which a gateway tells the operator its demand. The two are upgraded at different moments, so a
// key never changes, and one that is missing reads as zero.
#pragma once

#include "scaling/demand.hpp"

namespace davit::scaling {

std::string write_report(const std::vector<Demand>& pools);
Result<std::vector<Demand>> read_report(std::string_view line);

}  // namespace davit::scaling
