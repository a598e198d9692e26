// Files and descriptors, with errors that name the path and writes that survive a crash.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "base/result.hpp"

namespace davit {

namespace fs = std::filesystem;

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// `flags` are open(2)'s. No descriptor is inherited by child processes.
Result<Descriptor> open_file(const fs::path& path, int flags, mode_t mode = 0644);
// `name` stands for the descriptor in errors.
Result<> write_all(int fd, std::string_view bytes, std::string_view name);
Result<std::string> read_all(int fd, size_t limit, std::string_view name);
// Fills `bytes`. False if the file ends sooner, or cannot be read.
bool read_at(int fd, std::uint64_t offset, std::string& bytes);
Result<> write_at(int fd, std::uint64_t offset, std::string_view bytes, std::string_view name);
// Waits for poll(2) `events`, or for the other end to close. False when the time ran out.
bool wait_for(int fd, short events, Duration timeout);

Result<std::string> read_file(const fs::path& path, size_t limit = size_t{64} << 20);
// Readers, and a restart after a crash, see the old content or the new, never a mix.
Result<> write_file(const fs::path& path, std::string_view bytes, mode_t mode = 0644);
// A rename that is on disk when this returns.
Result<> durable_rename(const fs::path& from, const fs::path& to);
Result<> make_folders(const fs::path& path);
// Removes what it can of a file or a tree, following no links.
void remove_tree(const fs::path& path);
bool path_exists(const fs::path& path);
// Zero for a file that is not there.
std::uint64_t size_of(const fs::path& path);
// On disk, where a file's holes take none.
std::uint64_t space_taken_by(const fs::path& path);
// What this user may still write to the file system that holds `folder`. No limit if that cannot be told.
std::uint64_t free_space_in(const fs::path& folder);
// Sorted. None if it cannot be listed.
std::vector<fs::path> entries_of(const fs::path& folder);
// Whether `path` is relative and free of "..", so that it stays inside any folder it is joined to.
bool stays_inside(std::string_view path);

// A lock held by the kernel, so it ends with the process. The holder may delete the file.
class FileLock {
 public:
  static Result<FileLock> acquire(const fs::path& path);
  // Fails with Code::conflict when another holder has it.
  static Result<FileLock> try_acquire(const fs::path& path);
  // Many may hold this kind at once. It excludes only the two above.
  static Result<FileLock> share(const fs::path& path);

 private:
  explicit FileLock(Descriptor file) : file_(std::move(file)) {}
  static Result<FileLock> lock(const fs::path& path, int operation);

  Descriptor file_;
};

}  // namespace davit
