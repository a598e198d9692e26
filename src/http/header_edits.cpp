#include "http/header_edits.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace davit::http {
namespace {

bool is_line_of(std::string_view name, std::string_view line) {
  return line.size() > name.size() && line[name.size()] == ':' &&
         equal_ignoring_case(line.substr(0, name.size()), name);
}

// Where the value of the last such line ends; npos if there is none.
size_t end_of_last(std::string_view name, std::string_view lines) {
  size_t end = std::string_view::npos;
  for (size_t start = 0; start < lines.size(); start = lines.find('\n', start) + 1) {
    if (is_line_of(name, lines.substr(start))) end = lines.find('\r', start);
  }
  return end;
}

}  // namespace

bool HeaderEdit::is_safe() const {
  constexpr std::array reserved{"connection", "content-length",    "expect",      "host",
                                "keep-alive", "proxy-connection",  "te",          "trailer",
                                "upgrade",    "transfer-encoding", "x-request-id"};
  const auto is_token = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("!#$%&'*+-.^_`|~").contains(static_cast<char>(c));
  };
  return !name.empty() && std::ranges::all_of(name, is_token) &&
         std::ranges::none_of(value, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; }) &&
         std::ranges::none_of(reserved, [this](std::string_view other) { return equal_ignoring_case(name, other); });
}

void apply_edits(std::span<const HeaderEdit> edits, std::string& lines) {
  using enum HeaderEdit::Action;
  for (const auto& [action, name, value] : edits) {
    if (action != add) remove_header(name, lines);
    if (action == remove) continue;
    const bool may_join = action == add && !equal_ignoring_case(name, "set-cookie");
    if (const size_t end = may_join ? end_of_last(name, lines) : std::string::npos; end != std::string::npos) {
      lines.insert(end, "," + value);
    } else {
      append(lines, {name, ": ", value, "\r\n"});
    }
  }
}

void edit_head(std::span<const HeaderEdit> edits, std::string& head) {
  if (edits.empty() || head.empty()) return;
  head.resize(head.size() - 2);
  apply_edits(edits, head);
  head += "\r\n";
}

std::vector<Field> fields_in(std::string_view lines) {
  std::vector<Field> fields;
  for (const std::string_view line : split(lines, '\n')) {
    if (const auto [name, value] = cut(trim(line), ':'); !name.empty()) fields.push_back({name, trim(value)});
  }
  return fields;
}

void remove_header(std::string_view name, std::string& lines) {
  for (size_t start = 0; start < lines.size();) {
    const size_t length = lines.find('\n', start) + 1 - start;
    if (is_line_of(name, std::string_view(lines).substr(start))) {
      lines.erase(start, length);
    } else {
      start += length;
    }
  }
}

}  // namespace davit::http
