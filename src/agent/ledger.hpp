// The space that this node's copies take or have been promised, so that no download begins that cannot end.
#pragma once

#include <map>
#include <mutex>

#include "agent/copy.hpp"
#include "api/cache_messages.hpp"

namespace davit::agent {

// Safe to share between threads.
class Ledger {
 public:
  explicit Ledger(fs::path root);

  // Sets `booked` bytes of the group's `limit` aside, and `size` bytes of the disk. Gives how many the copy may take in
  // all.
  Result<std::uint64_t> reserve(const Copy& copy, std::uint64_t limit, std::uint64_t booked, std::uint64_t size);
  // Ends a reservation. The copy then counts for what is on disk.
  void settle(const Copy& copy);
  void forget(const Copy& copy);

  [[nodiscard]] api::NodeReport::Group use_of(const api::NodeGroup& group) const;

 private:
  struct Entry {
    Copy copy;
    std::uint64_t booked = 0;
    // What it will take on disk; zero once it is settled.
    std::uint64_t promised = 0;
  };

  // These expect the lock to be held, and leave out the copy called `except`.
  [[nodiscard]] std::uint64_t booked_in(const std::string& group, std::string_view except = {}) const;
  [[nodiscard]] std::uint64_t free_on_disk(std::string_view except = {}) const;

  fs::path root_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace davit::agent
