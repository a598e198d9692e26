#include "http/message.hpp"

#include <boost/beast/http/status.hpp>

#include "base/encoding.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace davit::http {

std::string_view header_value(const Headers& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (equal_ignoring_case(key, name)) return value;
  }
  return {};
}

std::optional<std::string> find_parameter(std::string_view target, std::string_view name) {
  for (const std::string_view pair : split(cut(target, '?').second, '&')) {
    if (const auto [key, value] = cut(pair, '='); percent_decode(key) == name) return percent_decode(value);
  }
  return std::nullopt;
}

std::string_view reason_phrase(int status) {
  return boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status));
}

std::string format_head(int status, const Headers& headers) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", status, reason_phrase(status));
  for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

std::string format_chunk(std::string_view data) { return fmt::format("{:x}\r\n{}\r\n", data.size(), data); }

}  // namespace davit::http
