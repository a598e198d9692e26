#include "usage/journal.hpp"

#include <set>

#include "base/encoding.hpp"

namespace davit::usage {
namespace {

// A journal below this size can take a segment of that size, and still fit a record.
constexpr size_t full_journal_bytes = max_record_bytes * 2 / 5;
constexpr Duration abandoned_after = 3min;
constexpr size_t days_removed_at_once = 3;

template <class Record>
Result<> merge_into(const Store& store, const RecordName& name, const Journal& journal, auto which) {
  return store.update(name, [&](std::string_view stored) -> Result<std::string> {
    Record record = TRY(decode_record<Record>(name, stored));
    if (!record.merge(journal, which)) return std::string();
    std::string bytes = encode(record);
    for (; bytes.size() > max_record_bytes; bytes = encode(record)) record.coarsen();
    return bytes;
  });
}

Result<> merge_and_remove(const Store& store, const Journal& journal) {
  std::set<Day> days;
  for (const Segment& segment : journal.segments) days.insert(segment.day);
  for (const Day day : days) TRY(merge_into<DayTotals>(store, {day_kind, format_day(day)}, journal, day));
  for (size_t shard = 0; shard < spending_shards; ++shard) {
    if (!SpendingShard().merge(journal, shard)) continue;
    TRY(merge_into<SpendingShard>(store, {spending_kind, std::to_string(shard)}, journal, shard));
  }
  return store.remove({journal_kind, journal.run});
}

}  // namespace

JournalWriter::JournalWriter(const Store& store)
    : store_(store), journal_{fmt::format("{}-{}", WallClock::to_time_t(WallClock::now()), to_hex(random_bytes(4)))} {}

void JournalWriter::number_next() {
  Journal next;
  Segment& segment = next.segments.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  while (segment.rows.size() > 1 && encode(next).size() > full_journal_bytes) {
    Rows& rest = waiting_.emplace_front(Segment{.day = segment.day, .interval = segment.interval}).rows;
    while (rest.size() < segment.rows.size()) rest.insert(segment.rows.extract(segment.rows.begin()));
  }
  segment.number = ++last_number_;
  journal_.segments.push_back(std::move(segment));
  unwritten_ = encode(journal_);
}

Result<> JournalWriter::write() {
  while (!has_written_all()) {
    if (unwritten_.empty() && size_ > full_journal_bytes) TRY(merge());
    if (unwritten_.empty()) number_next();
    TRY(store_.put({journal_kind, journal_.run}, unwritten_));
    size_ = std::exchange(unwritten_, {}).size();
  }
  return {};
}

Result<> JournalWriter::merge() {
  if (journal_.segments.empty()) return {};
  TRY(merge_and_remove(store_, journal_));
  journal_.segments.clear();
  unwritten_.clear();
  size_ = 0;
  return {};
}

Result<std::vector<Journal>> read_journals(const Store& store, const OnDamage& on_damage) {
  std::vector<Journal> journals;
  for (const auto& [run, bytes] : TRY(store.list(journal_kind))) {
    Result<Journal> journal = decode_record<Journal>({journal_kind, run}, bytes);
    if (journal) journals.push_back(std::move(*journal));
    if (!journal) on_damage(journal.error());
  }
  return journals;
}

// Journals are read first. One that is merged and removed meanwhile is then seen twice, which the marks settle.
Result<SpendingByAccount> read_spending(const Store& store, const OnDamage& on_damage) {
  const std::vector<Journal> journals = TRY(read_journals(store, on_damage));
  const StringMap stored = TRY(store.list(spending_kind));
  SpendingByAccount accounts;
  for (size_t number = 0; number < spending_shards; ++number) {
    const RecordName name{spending_kind, std::to_string(number)};
    Result<SpendingShard> read = decode_record<SpendingShard>(name, value_of(stored, name.id));
    if (!read) on_damage(read.error());
    SpendingShard shard = std::move(read).value_or(SpendingShard());
    for (const Journal& journal : journals) shard.merge(journal, number);
    accounts.merge(shard.accounts);
  }
  return accounts;
}

Result<> merge_abandoned_journals(const Store& store, WallTime now) {
  for (const Journal& journal : TRY(read_journals(store, [](const Error& /*told*/) {}))) {
    const bool is_abandoned = !journal.segments.empty() && journal.segments.back().interval.to + abandoned_after < now;
    if (is_abandoned) TRY(merge_and_remove(store, journal));
  }
  return {};
}

Result<> remove_old_days(const Store& store, Day today) {
  const Day first = first_day_kept(today);
  size_t removed = 0;
  for (const auto& [date, bytes] : TRY(store.list(day_kind, first))) {
    if (date < format_day(first) && removed++ < days_removed_at_once) TRY(store.remove({day_kind, date}));
  }
  return {};
}

}  // namespace davit::usage
