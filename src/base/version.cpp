#include "base/version.hpp"

#include "stamp.inc"

namespace davit {

std::string_view version() { return DAVIT_VERSION; }

std::string_view commit() { return DAVIT_COMMIT; }

}  // namespace davit
