#include "agent/ledger.hpp"

#include "base/quantity.hpp"

namespace davit::agent {
namespace {

std::uint64_t minus(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

}  // namespace

Ledger::Ledger(fs::path root) : root_(std::move(root)) {
  for (const Copy& copy : Copy::find_all(root_)) settle(copy);
}

Result<std::uint64_t> Ledger::reserve(const Copy& copy, std::uint64_t limit, std::uint64_t booked, std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t left = minus(limit, booked_in(copy.group(), copy.name()));
  if (booked > left) {
    return fail(Code::no_space,
                "the model needs {} ({} bytes), and {} ({} bytes) of the group {}'s storageLimit is free",
                format_bytes(booked), booked, format_bytes(left), left, copy.group())
        .next_step("raise the limit, or delete a cache");
  }
  const std::uint64_t needed = minus(size, copy.bytes());
  if (const std::uint64_t free = free_on_disk(copy.name()); needed > free) {
    return fail(Code::no_space, "the model needs {} more, and {} has {} free", format_bytes(needed), root_.native(),
                format_bytes(free))
        .next_step("free some space there");
  }
  entries_.insert_or_assign(copy.name(), Entry{copy, booked, size});
  return left;
}

void Ledger::settle(const Copy& copy) {
  const std::uint64_t bytes = copy.bytes();
  const std::scoped_lock lock(mutex_);
  entries_.insert_or_assign(copy.name(), Entry{copy, bytes});
}

void Ledger::forget(const Copy& copy) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(copy.name());
}

api::NodeReport::Group Ledger::use_of(const api::NodeGroup& group) const {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t used = booked_in(group.name);
  // In whole gibibytes, so that other writers on the disk seldom change the report.
  return {used, std::min(minus(group.limit, used), free_on_disk() >> 30 << 30)};
}

std::uint64_t Ledger::booked_in(const std::string& group, std::string_view except) const {
  std::uint64_t total = 0;
  for (const auto& [name, entry] : entries_) total += name != except && entry.copy.group() == group ? entry.booked : 0;
  return total;
}

std::uint64_t Ledger::free_on_disk(std::string_view except) const {
  std::uint64_t free = free_space_in(root_);
  for (const auto& [name, entry] : entries_) {
    if (name != except && entry.promised > 0) free = minus(free, minus(entry.promised, entry.copy.bytes()));
  }
  return free;
}

}  // namespace davit::agent
