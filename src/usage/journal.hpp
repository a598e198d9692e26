// Makes counts last. Every step can be repeated, by any gateway and at any time, and counts nothing twice.
#pragma once

#include <deque>

#include "usage/store.hpp"

namespace davit::usage {

// The present month and the 13 before it are kept.
inline Day first_day_kept(Day today) { return month_of(today, -13); }

// The journal of one run of a gateway.
class JournalWriter {
 public:
  explicit JournalWriter(const Store& store);

  // Takes the segment, whatever becomes of the next `write`.
  void append(Segment segment) { waiting_.push_back(std::move(segment)); }
  // Stores all that was appended. If the journal grows large, it is merged on the way.
  Result<> write();
  // Moves what was written into the lasting records, and removes the journal.
  Result<> merge();

  [[nodiscard]] bool has_written_all() const { return waiting_.empty() && unwritten_.empty(); }

 private:
  void number_next();

  const Store& store_;
  std::deque<Segment> waiting_;
  Journal journal_;
  std::uint64_t last_number_ = 0;
  // The journal's bytes, until they are known to be stored, and their size.
  std::string unwritten_;
  size_t size_ = 0;
};

// A record that cannot be read is left out and left as it is, so that it harms no other. `on_damage` is told of it.
using OnDamage = std::function<void(const Error&)>;

Result<std::vector<Journal>> read_journals(const Store& store, const OnDamage& on_damage);
// With what journals have yet to merge.
Result<SpendingByAccount> read_spending(const Store& store, const OnDamage& on_damage);

// Merges the journals that gateways have left behind.
Result<> merge_abandoned_journals(const Store& store, WallTime now);
// Removes only a few at a time, so that a clock which is wrong for a while does little harm.
Result<> remove_old_days(const Store& store, Day today);

}  // namespace davit::usage
