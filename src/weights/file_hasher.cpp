#include "weights/file_hasher.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

namespace davit::weights {
namespace {

constexpr time_t seal_time = 946'684'800;  // The year 2000.
// Small enough to be hashed while it is still in the processor's cache.
constexpr std::uint64_t hash_step_bytes = 128 << 10;

}  // namespace

FileHasher::FileHasher(const File& file)
    : is_git_(file.id.starts_with("git-")), digest_(is_git_ ? Digest::Algorithm::sha1 : Digest::Algorithm::sha256) {
  if (is_git_) digest_.add(fmt::format("blob {}", file.size) + '\0');
}

bool FileHasher::advance(int fd, std::uint64_t end) {
  for (std::string step; position_ < end; position_ += step.size()) {
    step.resize(std::min(hash_step_bytes, end - position_));
    if (!read_at(fd, position_, step)) return false;
    digest_.add(step);
  }
  return true;
}

std::string FileHasher::finish() { return (is_git_ ? "git-" : "sha256-") + digest_.finish(); }

Result<> mark_verified(const fs::path& path) {
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = seal_time}}};
  if (::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0) return fail_system(errno, "write", path.native());
  return {};
}

bool is_verified_copy(const fs::path& path, const File& file) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || std::cmp_not_equal(status.st_size, file.size)) return false;
  if (status.st_mtim.tv_sec == seal_time) return true;
  if (!has_content(path, file)) return false;
  std::ignore = mark_verified(path);  // It only saves the next reading.
  return true;
}

bool has_content(const fs::path& path, const File& file) {
  if (file.hash().empty() || size_of(path) != file.size) return false;
  const Result<Descriptor> input = open_file(path, O_RDONLY);
  FileHasher hasher(file);
  return input && hasher.advance(input->get(), file.size) && hasher.finish() == file.hash();
}

}  // namespace davit::weights
