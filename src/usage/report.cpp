#include "usage/report.hpp"

#include <atomic>
#include <future>
#include <unordered_map>

namespace davit::usage {
namespace {

constexpr size_t reading_threads = 4;

// A year can have millions of rows, so they are grouped by the numbers of their names.
class Grouping {
 public:
  explicit Grouping(const Query& query) : query_(query) {}

  Result<> add_day(const Store& store, Day day, const std::vector<Journal>& journals) {
    const auto offset = static_cast<std::uint32_t>(query_.by_day ? (day - query_.since).count() : 0);
    std::vector<std::uint32_t> numbers;
    const RowReader reader{[&](std::span<const std::string_view> names) {
                             for (const std::string_view name : names) numbers.push_back(number_of(name));
                           },
                           [&](const Labels<std::uint32_t>& row, const Counts& counts) {
                             add(offset, {numbers[row.ns], numbers[row.team], numbers[row.key], numbers[row.model]},
                                 counts);
                           }};
    const RecordName name{day_kind, format_day(day)};
    DayTotals unmerged = TRY(decode_record<DayTotals>(name, TRY(store.get(name)), reader));
    for (const Journal& journal : journals) unmerged.merge(journal, day);
    for (const auto& [labels, counts] : unmerged.rows) add(offset, numbers_of(labels), counts);
    return {};
  }

  void add(const Grouping& other) {
    std::vector<std::uint32_t> numbers;
    for (const std::string& name : other.names_) numbers.push_back(number_of(name));
    for (const auto& [group, counts] : other.groups_) {
      const auto& [offset, ns, team, key, model] = group;
      groups_[{offset, numbers[ns], numbers[team], numbers[key], numbers[model]}] += counts;
    }
  }

  [[nodiscard]] std::vector<ReportRow> rows() const {
    std::vector<ReportRow> rows;
    rows.reserve(groups_.size());
    for (auto [group, counts] : groups_) {
      const auto& [offset, ns, team, key, model] = group;
      // A request can be charged a moment before the time that it took is counted.
      counts.raise_to({});
      if (counts == Counts()) continue;
      rows.push_back({query_.by_day ? format_day(query_.since + std::chrono::days(offset)) : "",
                      {names_[ns], names_[team], names_[key], names_[model]},
                      counts});
    }
    return rows;
  }

 private:
  // A day, and the four labels.
  using Group = std::array<std::uint32_t, 5>;

  struct Hash {
    size_t operator()(const Group& group) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(group.data()), sizeof group});
    }
  };

  std::uint32_t number_of(std::string_view name) {
    if (const auto known = numbers_.find(name); known != numbers_.end()) return known->second;
    return numbers_[names_.emplace_back(name)] = static_cast<std::uint32_t>(numbers_.size());
  }

  Labels<std::uint32_t> numbers_of(const Labels<std::string>& labels) {
    return {number_of(labels.ns), number_of(labels.team), number_of(labels.key), number_of(labels.model)};
  }

  void add(std::uint32_t offset, Labels<std::uint32_t> row, const Counts& counts) {
    const Labels<bool>& by = query_.by;
    if (row.team == idle_ && !by.team && !by.key) row.model = idle_;
    groups_[{offset, by.ns ? row.ns : none_, by.team ? row.team : none_, by.key ? row.key : none_,
             by.model ? row.model : none_}] += counts;
  }

  const Query& query_;
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
  const std::uint32_t none_ = number_of("");
  const std::uint32_t idle_ = number_of(idle_name);
  std::unordered_map<Group, Counts, Hash> groups_;
};

}  // namespace

Result<std::vector<ReportRow>> report(const Store& store, const Query& query, const OnDamage& on_damage) {
  // Journals are read first. One that is merged and removed meanwhile is then seen twice, which the marks settle.
  const std::vector<Journal> journals = TRY(read_journals(store, on_damage));
  const Day today = day_of(WallClock::now());
  const Day first = std::max(query.since, first_day_kept(today));
  const Day last = std::min(query.until, today + std::chrono::days(1));
  std::atomic<int> taken = 0;
  const auto read_days = [&](Grouping& grouping) -> Result<> {
    for (Day day; (day = first + std::chrono::days(taken++)) <= last;) TRY(grouping.add_day(store, day, journals));
    return {};
  };
  std::deque<Grouping> parts;
  std::vector<std::future<Result<>>> readers;
  while (readers.size() < reading_threads) {
    readers.push_back(std::async(std::launch::async, read_days, std::ref(parts.emplace_back(query))));
  }
  for (size_t i = 0; i < readers.size(); ++i) {
    TRY(readers[i].get());
    if (i > 0) parts.front().add(parts[i]);
  }
  return parts.front().rows();
}

}  // namespace davit::usage
