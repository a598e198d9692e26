// What commands print.
#pragma once

#include "base/json.hpp"

namespace davit::cli {

// Writes to standard output at once. A reader that has left, as `head` does, ends the program quietly.
void print(std::string_view text);
// One line, with whatever could steer a terminal made harmless.
void print_line(std::string_view text);

// Columns, each as wide as its widest cell.
std::string format_table(const std::vector<Strings>& rows, std::string_view indent = {});
// On a terminal, unless NO_COLOR is set: makes a table's heading bold, and colours the words that tell a state.
std::string highlight(std::string_view table, bool has_heading = true);
// `format` is "json" or "yaml".
std::string format_object(const Json& object, std::string_view format);
Json list_of(std::vector<Json> objects);

}  // namespace davit::cli
