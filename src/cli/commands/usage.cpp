#include "base/pattern.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/key_location.hpp"
#include "cli/support/output.hpp"
#include "usage/report.hpp"

namespace davit::cli {
namespace {

using usage::Day;
using usage::ReportRow;

const Strings dimension_names{"day", "namespace", "team", "key", "model"};
const Strings count_names{"requests",      "errors",      "prompt_tokens", "cached_tokens",
                          "output_tokens", "gpu_seconds", "cost"};

Result<Day> parse_day(std::string_view flag, const std::string& text) {
  const std::optional<WallTime> time = parse_time(text + "T00:00:00Z");
  if (time && usage::format_day(usage::day_of(*time)) == text) return usage::day_of(*time);
  return fail(Code::misuse, "{}: \"{}\" is not a date", flag, shorten(text, 80))
      .next_step("write it like 2027-01-31{}", flag == "--since" ? ", or give a number of days like 7d" : "");
}

const std::string& label_in(const ReportRow& row, size_t dimension) {
  return *std::array{&row.day, &row.labels.ns, &row.labels.team, &row.labels.key, &row.labels.model}.at(dimension);
}

// With at most `decimals`, and never an exponent.
std::string format_decimal(double value, int decimals) {
  std::string text = fmt::format("{:.{}f}", value, decimals);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

Strings count_cells(const usage::Counts& counts, bool is_for_people) {
  const int cost_decimals = counts.cost > 0 && counts.cost < 0.1 ? 6 : 2;
  return {std::to_string(counts.requests),
          std::to_string(counts.errors),
          std::to_string(counts.prompt_tokens),
          std::to_string(counts.cached_tokens),
          std::to_string(counts.output_tokens),
          format_decimal(counts.gpu_seconds, is_for_people ? 1 : 6),
          is_for_people ? fmt::format("{:.{}f}", counts.cost, cost_decimals) : format_decimal(counts.cost, 9)};
}

// A spreadsheet would run what looks like a formula, and change what looks like a number or a date.
std::string csv_text(const std::string& name) {
  const bool is_misread = matches_pattern(name, R"(^\s*[-=+@']|^[\t\r]|^[\d.][-\d.,:/eE+% ]*$)");
  const std::string text = is_misread ? '\'' + name : name;
  return text.find_first_of("\",;\t\r\n") == std::string::npos ? text : '"' + replace_pattern(text, "\"", "\"\"") + '"';
}

class UsageReport {
 public:
  UsageReport(std::vector<ReportRow> rows, std::vector<size_t> dimensions)
      : rows_(std::move(rows)), dimensions_(std::move(dimensions)) {
    std::ranges::sort(rows_, [this](const ReportRow& a, const ReportRow& b) {
      for (const size_t dimension : dimensions_) {
        if (const int order = label_in(a, dimension).compare(label_in(b, dimension)); order != 0) return order < 0;
      }
      return false;
    });
    for (const size_t dimension : dimensions_) headings_.push_back(dimension_names[dimension]);
    headings_.insert(headings_.end(), count_names.begin(), count_names.end());
  }

  [[nodiscard]] std::string json() const {
    std::string text = "[";
    for (const ReportRow& row : rows_) {
      const Strings values = cells(row, false, [](const std::string& name) { return to_text(name); });
      text += text.size() == 1 ? "\n  {" : ",\n  {";
      for (size_t i = 0; i < values.size(); ++i) {
        append(text, {i == 0 ? "\"" : ", \"", headings_[i], "\": ", values[i]});
      }
      text += '}';
    }
    return text + (rows_.empty() ? "]\n" : "\n]\n");
  }

  [[nodiscard]] std::string csv() const {
    std::string text = join(headings_, ",") + '\n';
    for (const ReportRow& row : rows_) {
      const auto quote = [&](const std::string& label) { return &label == &row.day ? label : csv_text(label); };
      text += join(cells(row, false, quote), ",") + '\n';
    }
    return text;
  }

  [[nodiscard]] std::string table() const {
    std::vector<Strings> lines{headings_};
    for (std::string& heading : lines.front()) {
      std::ranges::transform(heading, heading.begin(), [](char c) { return c == '_' ? ' ' : std::toupper(c); });
    }
    usage::Counts total;
    for (const ReportRow& row : rows_) {
      lines.push_back(cells(row, true, [](const std::string& name) { return name.empty() ? "-" : name; }));
      total += row.counts;
    }
    if (rows_.size() > 1) {
      Strings& last = lines.emplace_back(count_cells(total, true));
      last.insert(last.begin(), dimensions_.size(), "");
      last.front() = "total";
    }
    return format_table(lines);
  }

 private:
  [[nodiscard]] Strings cells(const ReportRow& row, bool is_for_people,
                              const std::function<std::string(const std::string&)>& quote) const {
    Strings all;
    for (const size_t dimension : dimensions_) all.push_back(quote(label_in(row, dimension)));
    std::ranges::move(count_cells(row.counts, is_for_people), std::back_inserter(all));
    return all;
  }

  std::vector<ReportRow> rows_;
  std::vector<size_t> dimensions_;
  Strings headings_;
};

struct ShowUsage {
  KeyLocation place;
  std::string since = "7d";
  std::string until;
  std::string by = "team,model";
  std::string format;

  [[nodiscard]] Result<std::vector<size_t>> read_dimensions() const {
    std::vector<size_t> dimensions;
    for (const std::string_view word : split(by, ',')) {
      const size_t dimension = std::ranges::find(dimension_names, trim(word)) - dimension_names.begin();
      if (dimension == dimension_names.size()) {
        return fail(Code::misuse, "--by: \"{}\" is not one of {}", shorten(word, 80), join(dimension_names, ", "));
      }
      if (std::ranges::count(dimensions, dimension) == 0) dimensions.push_back(dimension);
    }
    return dimensions;
  }

  [[nodiscard]] Result<usage::Query> read_query(const std::vector<size_t>& dimensions) const {
    const auto has = [&](size_t dimension) { return std::ranges::count(dimensions, dimension) > 0; };
    usage::Query query{.by = {has(1), has(2), has(3), has(4)}, .by_day = has(0)};
    query.until = until.empty() ? usage::day_of(WallClock::now()) : TRY(parse_day("--until", until));
    const std::optional<int> days = parse_number<int>(find_pattern(since, R"(^([1-9]\d{0,3})d$)").value_or(""));
    query.since = days ? query.until - std::chrono::days(*days - 1) : TRY(parse_day("--since", since));
    if (query.since <= query.until) return query;
    return fail(Code::misuse, "--since {} is after {}", since, until.empty() ? "today" : "--until " + until);
  }

  [[nodiscard]] Result<> run() const {
    const std::vector<size_t> dimensions = TRY(read_dimensions());
    const usage::Query query = TRY(read_query(dimensions));
    const auto show = [&](const usage::Store& store) -> Result<> {
      const UsageReport report(TRY(usage::report(store, query, warn_of_damage)), dimensions);
      print(format == "json" ? report.json() : format == "csv" ? report.csv() : report.table());
      return {};
    };
    const std::string& named = place.usage_folder.empty() ? place.file : place.usage_folder;
    if (!named.empty() && !path_exists(named)) return fail(Code::not_found, "there is no {}", named);
    if (!place.usage_folder.empty()) return show(*usage::Store::in_folder(place.usage_folder));
    return place.with_stores([&](const KeyLocation::Stores& stores) { return show(stores.usage); });
  }
};

}  // namespace

void add_usage(Command& davit) {
  Command command =
      davit.add("usage", "Show who used what, and what it cost", "davit usage --since 30d --by team,model -o csv");
  auto& shown = command.runs<ShowUsage>();
  command.option("--since", shown.since, "The first UTC day, or a number of days that ends with the last")
      .shown_as("DATE");
  command.option("--until", shown.until, "The last UTC day (default: today)").shown_as("DATE");
  command.option("--by", shown.by, "What to keep apart, of day, namespace, team, key and model").shown_as("LIST");
  command.option("-o,--output", shown.format, "The format").one_of({"json", "csv"});
  shown.place.add_options(command);
}

}  // namespace davit::cli
