// What an engine's log says of it. An engine is several processes, and when one fails each of the others adds a stack
// trace of its own, so the cause can be hundreds of lines from the end.
#pragma once

#include <string>
#include <string_view>

namespace davit::engines {

// How much of the end of a log is worth reading.
inline constexpr size_t useful_log_lines = 5000;

// The error that ended the run, as one line; empty if the log ends without one.
std::string root_cause(std::string_view log);

// The latest line that tells of work and not of a failure, without its prefixes.
std::string last_activity(std::string_view log);

}  // namespace davit::engines
