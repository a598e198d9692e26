// The space that this node's copies take or have been promised, so that no download begins that cannot end.
#pragma once

#include <map>
#include <mutex>

#include "agent/model_copy.hpp"
#include "api/cache_messages.hpp"

namespace davit::agent {

// Safe to share between threads.
class DiskReservations {
 public:
  explicit DiskReservations(fs::path root);

  // Sets `reserved` bytes of the group's `limit` aside, and `size` bytes of the disk. Gives how many the copy may take
  // in all.
  Result<std::uint64_t> reserve(const ModelCopy& copy, std::uint64_t limit, std::uint64_t reserved, std::uint64_t size);
  // Ends a reservation. The copy then counts for what is on disk.
  void release(const ModelCopy& copy);
  void forget(const ModelCopy& copy);

  [[nodiscard]] api::NodeReport::Group usage_of(const api::LocalModelNodeGroup& group) const;

 private:
  struct Entry {
    ModelCopy copy;
    std::uint64_t reserved = 0;
    // What it will take on disk; zero once the reservation has ended.
    std::uint64_t final_size = 0;
  };

  // These expect the lock to be held, and leave out the copy called `except`.
  [[nodiscard]] std::uint64_t reserved_in(const std::string& group, std::string_view except = {}) const;
  [[nodiscard]] std::uint64_t free_on_disk(std::string_view except = {}) const;

  fs::path root_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace davit::agent
