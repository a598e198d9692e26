// The parts of an HTTP message that clients and servers share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace davit::http {

inline constexpr std::string_view json_type = "application/json";
inline constexpr std::string_view event_stream_type = "text/event-stream";
inline constexpr std::string_view continue_line = "HTTP/1.1 100 Continue\r\n\r\n";
inline constexpr std::string_view last_chunk = "0\r\n\r\n";

using Headers = std::vector<std::pair<std::string, std::string>>;

// The first value of the header `name`, in any case; empty if it is absent.
std::string_view header_value(const Headers& headers, std::string_view name);
// The first value of a parameter in the query of `target`, decoded; empty if it is absent.
std::optional<std::string> find_parameter(std::string_view target, std::string_view name);
std::string_view reason_phrase(int status);
// A status line and headers, with the blank line that ends them.
std::string format_head(int status, const Headers& headers);
// `data`, which must not be empty, framed as one chunk.
std::string format_chunk(std::string_view data);

}  // namespace davit::http
