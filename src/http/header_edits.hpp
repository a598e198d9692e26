// Changes to a message's headers, made on its lines of "Name: value\r\n".
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "http/parser.hpp"

namespace davit::http {

struct HeaderEdit {
  enum class Action : std::uint8_t { set, add, remove };

  Action action = Action::set;
  std::string name;
  std::string value;

  // Whether it keeps to one well-formed line, and leaves alone how the message is framed, addressed and identified.
  [[nodiscard]] bool is_safe() const;
  bool operator==(const HeaderEdit&) const = default;
};

using HeaderEdits = std::vector<HeaderEdit>;

// A value that is added joins the header's last line after a comma, but for Set-Cookie, which cannot be joined.
void apply_edits(std::span<const HeaderEdit> edits, std::string& lines);
// The same for a whole head, with its first line and its empty one.
void edit_head(std::span<const HeaderEdit> edits, std::string& head);
void remove_header(std::string_view name, std::string& lines);
// The views point into `lines`.
std::vector<Field> fields_in(std::string_view lines);

}  // namespace davit::http
