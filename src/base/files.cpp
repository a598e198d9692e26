#include "base/files.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/encoding.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"

namespace davit {
namespace {

Result<> write_and_flush(const fs::path& path, std::string_view bytes, mode_t mode, std::string_view name) {
  const Descriptor file = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, mode));
  TRY(write_all(file.get(), bytes, name));
  if (::fsync(file.get()) != 0) return fail_system(errno, "write", name);
  return {};
}

bool is_same_file(int fd, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(fd, &opened) == 0 && ::stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor closing(std::exchange(fd_, other.release()));
  return *this;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

Result<Descriptor> open_file(const fs::path& path, int flags, mode_t mode) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file) return fail_system(errno, "open", path.native());
  return file;
}

Result<> write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (written < 0) return fail_system(errno, "write", name);
    bytes.remove_prefix(written);
  }
  return {};
}

Result<std::string> read_all(int fd, size_t limit, std::string_view name) {
  std::string content;
  std::array<char, 16384> block{};
  while (const ssize_t got = TEMP_FAILURE_RETRY(::read(fd, block.data(), block.size()))) {
    if (got < 0) return fail_system(errno, "read", name);
    content.append(block.data(), got);
    if (content.size() > limit) return fail(Code::too_large, "{} is over the limit of {}", name, format_bytes(limit));
  }
  return content;
}

bool read_at(int fd, std::uint64_t offset, std::string& bytes) {
  for (size_t filled = 0; filled < bytes.size();) {
    const auto position = static_cast<off_t>(offset + filled);
    const ssize_t got = TEMP_FAILURE_RETRY(::pread(fd, &bytes[filled], bytes.size() - filled, position));
    if (got <= 0) return false;
    filled += got;
  }
  return true;
}

Result<> write_at(int fd, std::uint64_t offset, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) return fail_system(errno, "write", name);
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

bool wait_for(int fd, short events, Duration timeout) {
  pollfd watched{.fd = fd, .events = events};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(std::clamp<long>(milliseconds, 0, INT_MAX)))) > 0;
}

Result<std::string> read_file(const fs::path& path, size_t limit) {
  const Descriptor file = TRY(open_file(path, O_RDONLY));
  return read_all(file.get(), limit, path.native());
}

Result<> write_file(const fs::path& path, std::string_view bytes, mode_t mode) {
  const fs::path temporary = fmt::format("{}.{}.draft", path.native(), to_hex(random_bytes(4)));
  Result<> result = write_and_flush(temporary, bytes, mode, path.native());
  if (result) result = durable_rename(temporary, path);
  if (!result) remove_tree(temporary);
  return result;
}

Result<> durable_rename(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return fail_system(errno, "create", to.native());
  const Descriptor folder = TRY(open_file(to.has_parent_path() ? to.parent_path() : ".", O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0) return fail_system(errno, "write", to.native());
  return {};
}

Result<> make_folders(const fs::path& path) {
  std::error_code error;
  if (!path.empty()) fs::create_directories(path, error);
  if (error) return fail_system(error.value(), "create the folder", path.native());
  return {};
}

void remove_tree(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

bool path_exists(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

std::uint64_t size_of(const fs::path& path) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  return error ? 0 : size;
}

std::uint64_t space_taken_by(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE : 0;
}

std::uint64_t free_space_in(const fs::path& folder) {
  std::error_code ignored;
  return fs::space(folder, ignored).available;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

bool stays_inside(std::string_view path) {
  const auto parts = split(path, '/');
  return !path.starts_with('/') && !path.contains('\0') && std::ranges::find(parts, "..") == parts.end();
}

Result<FileLock> FileLock::acquire(const fs::path& path) { return lock(path, LOCK_EX); }

Result<FileLock> FileLock::try_acquire(const fs::path& path) { return lock(path, LOCK_EX | LOCK_NB); }

Result<FileLock> FileLock::share(const fs::path& path) { return lock(path, LOCK_SH); }

Result<FileLock> FileLock::lock(const fs::path& path, int operation) {
  while (true) {
    TRY(make_folders(path.parent_path()));
    Descriptor file = TRY(open_file(path, O_RDWR | O_CREAT));
    if (TEMP_FAILURE_RETRY(::flock(file.get(), operation)) != 0) {
      if (errno == EWOULDBLOCK) return fail(Code::conflict, "{} is locked by another process", path.native());
      return fail_system(errno, "lock", path.native());
    }
    // A lock on a file that its last holder deleted excludes nobody.
    if (is_same_file(file.get(), path)) return FileLock(std::move(file));
  }
}

}  // namespace davit
