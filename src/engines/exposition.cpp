#include "engines/exposition.hpp"

#include "base/text.hpp"

namespace davit::engines {
namespace {

// Above any 64-bit counter, and low enough for sums and products to stay finite.
constexpr double max_value = 1e20;

// A value, which may be followed by a timestamp.
std::optional<double> read_value(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto value = parse_number<double>(text.substr(0, text.find_first_of(" \t")));
  return value >= 0 && value <= max_value ? value : std::nullopt;
}

}  // namespace

std::string Sample::label(std::string_view name) const {
  for (std::string_view rest = labels; rest.contains('"');) {
    const auto [key, after] = cut(rest, '"');
    std::string text;
    for (rest = after; !rest.empty() && !rest.starts_with('"'); rest.remove_prefix(1)) {
      const bool is_escape = rest.starts_with('\\') && rest.size() > 1;
      if (is_escape) rest.remove_prefix(1);
      text += is_escape && rest.starts_with('n') ? '\n' : rest.front();
    }
    if (trim(cut(key, '=').first) == name) return text;
    rest = cut(rest, ',').second;
  }
  return {};
}

Result<Exposition> Exposition::parse(std::string_view page, bool (*is_wanted)(std::string_view name)) {
  Exposition exposition;
  while (!page.empty()) {
    std::string_view line;
    std::tie(line, page) = cut(page, '\n');
    if (line.starts_with('#')) continue;
    line = trim(line);
    const std::string_view name = line.substr(0, line.find_first_of("{ \t"));
    if (!is_wanted(name)) continue;

    std::string_view rest = trim(line.substr(name.size()));
    Sample sample;
    if (const size_t end = rest.rfind('}'); rest.starts_with('{') && end != std::string_view::npos) {
      sample.labels = rest.substr(1, end - 1);
      rest.remove_prefix(end + 1);
    }
    const std::optional<double> value = read_value(rest);
    if (!value) return fail(Code::invalid, "{} has the value \"{}\"", name, printable(shorten(trim(rest), 40)));
    sample.value = *value;
    exposition.samples_[name].push_back(sample);
  }
  return exposition;
}

const std::vector<Sample>& Exposition::samples(std::string_view name) const {
  static const std::vector<Sample> none;
  const auto found = samples_.find(name);
  return found == samples_.end() ? none : found->second;
}

}  // namespace davit::engines
