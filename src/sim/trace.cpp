#include "sim/trace.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "routing/fingerprint.hpp"
#include "sim/captured.hpp"

namespace davit::sim {
namespace {

constexpr size_t max_file_bytes = size_t{2} << 30;
constexpr size_t max_problems = 5;
// Room for times since 1970, and for none that would overflow a Duration.
constexpr double max_seconds = 4e9;
constexpr Duration max_span = 24h * 31;

std::optional<double> number_in(const Json& value) {
  return value.is_number() ? value.get<double>() : parse_number<double>(trim(text_at(value)));
}

Result<std::uint64_t> token_count(std::optional<double> count, std::string_view field, std::uint64_t most) {
  const bool is_sound = count >= 0 && count <= static_cast<double>(most) && *count == std::floor(*count);
  if (!is_sound) return fail(Code::invalid, "{} is not a whole number from 0 to {}", field, most);
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(*count), 1);
}

Result<Arrival> read_mooncake_row(const Json& row) {
  const double seconds = number_in(member(row, "timestamp")).value_or(-1) / 1000;
  if (!(seconds >= 0 && seconds < max_seconds)) return fail(Code::invalid, "timestamp is not a count of milliseconds");
  Arrival arrival{.at = from_seconds(seconds)};
  arrival.prompt_tokens = TRY(token_count(number_in(member(row, "input_length")), "input_length", max_prompt_tokens));
  arrival.output_tokens = TRY(token_count(number_in(member(row, "output_length")), "output_length", max_output_tokens));
  const Json& ids = member(row, "hash_ids");
  if (!ids.is_array() && !ids.is_null()) return fail(Code::invalid, "hash_ids is not a list");
  for (const Json& id : list_at(ids)) {
    if (!id.is_number() && !id.is_string()) return fail(Code::invalid, "hash_ids holds something that is not an id");
    arrival.blocks.push_back(
        routing::hash(id.is_number_float() ? fmt::format("{}", id.get<double>()) : plain_text(id)));
  }
  return arrival;
}

std::vector<std::string_view> cells_of(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool quoted = false;
  for (size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') quoted = !quoted;
    if (i < line.size() && (quoted || line[i] != separator)) continue;
    const std::string_view cell = trim(line.substr(start, i - start));
    const bool has_quotes = cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"');
    cells.push_back(has_quotes ? trim(cell.substr(1, cell.size() - 2)) : cell);
    start = i + 1;
  }
  return cells;
}

// A date and time, in UTC unless it names a zone.
std::optional<Duration> read_time(std::string text) {
  if (const size_t space = text.find(' '); space != std::string::npos) text[space] = 'T';
  std::ranges::replace(text, ',', '.');
  if (const int year = parse_number<int>(cut(text, '-').first).value_or(0); year < 1970 || year > 2096) {
    return std::nullopt;
  }
  const std::optional<WallTime> zoned = parse_time(text);
  const std::optional<WallTime> time = zoned ? zoned : parse_time(text + 'Z');
  return time ? std::optional(time->time_since_epoch()) : std::nullopt;
}

struct CsvLayout {
  static constexpr std::array names{"TIMESTAMP", "ContextTokens", "GeneratedTokens"};

  char separator = ',';
  std::array<size_t, 3> columns{};
  size_t width = 0;

  static std::optional<CsvLayout> from(std::string_view heading) {
    for (const char separator : {',', ';', '\t', '|'}) {
      const std::vector<std::string_view> cells = cells_of(heading, separator);
      CsvLayout layout{.separator = separator, .width = cells.size()};
      std::ranges::transform(names, layout.columns.begin(), [&](std::string_view name) -> size_t {
        return std::ranges::find_if(cells, std::bind_front(equal_ignoring_case, name)) - cells.begin();
      });
      if (std::ranges::max(layout.columns) < cells.size()) return layout;
    }
    return std::nullopt;
  }

  [[nodiscard]] Result<Arrival> read(std::string_view line) const {
    std::vector<std::string_view> cells = cells_of(line, separator);
    while (cells.size() > width && cells.back().empty()) cells.pop_back();
    if (cells.size() > width || cells.size() <= std::ranges::max(columns)) {
      return fail(Code::invalid, "it has {}, and the heading has {}", counted(std::ssize(cells), "column"), width);
    }
    const std::optional<Duration> time = read_time(std::string(cells[columns[0]]));
    if (!time) return fail(Code::invalid, "{} is not a time like 2023-11-16 18:17:03.98", names[0]);
    Arrival arrival{.at = *time};
    arrival.prompt_tokens = TRY(token_count(parse_number<double>(cells[columns[1]]), names[1], max_prompt_tokens));
    arrival.output_tokens = TRY(token_count(parse_number<double>(cells[columns[2]]), names[2], max_output_tokens));
    return arrival;
  }
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

// Gathers the rows of one file or of several.
struct Reader {
  Trace trace;
  // Two tiers may have captured the same request.
  std::set<std::string> event_ids;

  Result<> take_row(std::string_view line, const std::optional<CsvLayout>& layout) {
    if (!layout && !trim(line).starts_with('{')) {
      return fail(Code::invalid, "it is neither a JSON object nor a heading with the three columns");
    }
    const Json row = layout ? Json() : TRY(parse_json(line));
    const std::string& id = text_at(row, "eventMetadata.eventId");
    if (!id.empty() && !event_ids.insert(id).second) return {};
    const auto read_json = row.contains("captureData") ? read_captured : read_mooncake_row;
    trace.arrivals.push_back(TRY(layout ? layout->read(line) : read_json(row)));
    return {};
  }

  void take(std::string_view text, std::string_view name) {
    std::optional<CsvLayout> layout;
    for (size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = take_line(text);
      const bool says_nothing = line.find_first_not_of(" \t,;\"") == std::string_view::npos || line.starts_with('#');
      if (says_nothing || line.starts_with("sep=")) continue;
      const Result<> taken = take_row(line, layout);
      if (taken) continue;
      if (const auto heading = CsvLayout::from(line)) {
        layout = heading;
      } else if (++trace.skipped <= max_problems) {
        trace.problems.push_back(fmt::format("{}:{}: {}", name, number, shorten(taken.error().message, 200)));
      }
    }
  }
};

Result<Trace> put_in_order(Trace trace, std::string_view name) {
  if (trace.arrivals.empty()) {
    return fail(Code::invalid, "{}",
                trace.problems.empty() ? fmt::format("{} holds no requests", name) : trace.problems.front())
        .next_step(
            "give JSON Lines with timestamp, input_length, output_length and hash_ids, a CSV file headed "
            "TIMESTAMP,ContextTokens,GeneratedTokens, or captured records");
  }
  std::ranges::stable_sort(trace.arrivals, {}, &Arrival::at);
  const Duration first = trace.arrivals.front().at;
  for (Arrival& arrival : trace.arrivals) arrival.at -= first;
  if (trace.arrivals.back().at > max_span) {
    return fail(Code::too_large, "{} spans {}, and the most is {}", name, format_duration(trace.arrivals.back().at),
                format_duration(max_span))
        .next_step("look for a row whose time is far from the others");
  }
  return trace;
}

}  // namespace

void Trace::speed_up(double factor) {
  for (Arrival& arrival : arrivals) arrival.at = std::chrono::round<Duration>(arrival.at / factor);
}

Result<Trace> parse_trace(std::string_view text, std::string_view name) {
  Reader reader;
  reader.take(decode_text(std::string(text)), name);
  return put_in_order(std::move(reader.trace), name);
}

Result<Trace> read_trace(const fs::path& path) {
  std::error_code error;
  std::set<fs::path> files;
  if (!fs::is_directory(path, error)) files.insert(path);
  for (fs::recursive_directory_iterator each(path, error); each != end(each); each.increment(error)) {
    if (each->path().extension() == ".jsonl") files.insert(each->path());
  }
  if (error && !files.contains(path)) return fail_system(error.value(), "list", path.native());
  Reader reader;
  for (const fs::path& file : files) reader.take(decode_text(TRY(read_file(file, max_file_bytes))), file.native());
  return put_in_order(std::move(reader.trace), path.native());
}

}  // namespace davit::sim
