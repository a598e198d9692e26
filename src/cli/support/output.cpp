#include "cli/support/output.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/pattern.hpp"
#include "base/yaml.hpp"

namespace davit::cli {

void print(std::string_view text) {
  const Result<> written = write_all(STDOUT_FILENO, text, "standard output");
  if (written) return;
  if (errno != EPIPE) fmt::print(stderr, "davit: {}\n", written.error().text());
  ::_exit(1);
}

void print_line(std::string_view text) { print(printable(text) + '\n'); }

std::string format_table(const std::vector<Strings>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Strings& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("{:{}}", row[i], widths[i] + 3);
    // A last cell of several lines stays in its column.
    const size_t margin = line.size();
    for (const char c : row.back()) line.append(1, c).append(c == '\n' ? margin : 0, ' ');
    table += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return printable(table);
}

std::string highlight(std::string_view table, bool has_heading) {
  if (::isatty(STDOUT_FILENO) == 0 || !environment("NO_COLOR").empty()) return std::string(table);
  const size_t start = has_heading ? table.find('\n') : 0;
  std::string text = has_heading ? fmt::format("\x1b[1m{}\x1b[m", table.substr(0, start)) : "";
  for (std::string_view rest = table.substr(start); !rest.empty();) {
    const std::string_view word = rest.substr(0, std::max<size_t>(rest.find_first_of(" \n"), 1));
    const bool is_bad = matches_pattern(word, R"(^([A-Z]\w*(Failed|BackOff|Error)|Refused|NotReady|Warning)$)");
    const bool is_good = matches_pattern(word, "^(DeploymentComplete|Ready|Running|Active|Bound)$");
    text += is_bad || is_good ? fmt::format("\x1b[{}m{}\x1b[m", is_bad ? 31 : 32, word) : std::string(word);
    rest.remove_prefix(word.size());
  }
  return text;
}

std::string format_object(const Json& object, std::string_view format) {
  return format == "json" ? to_text(object, 2) + '\n' : yaml::write(object);
}

Json list_of(std::vector<Json> objects) {
  return {{"apiVersion", "v1"}, {"kind", "List"}, {"items", std::move(objects)}};
}

}  // namespace davit::cli
