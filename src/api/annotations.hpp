// Annotations whose text stands for a value. Each gives `fallback` where there is none, and names itself in an error.
#pragma once

#include "base/object.hpp"

namespace davit::api {

Result<Duration> read_duration_annotation(const Json& object, std::string_view annotation, Duration fallback);
Result<std::uint16_t> read_port_annotation(const Json& object, std::string_view annotation, std::uint16_t fallback);
Result<bool> read_bool_annotation(const Json& object, std::string_view annotation, bool fallback);

}  // namespace davit::api
