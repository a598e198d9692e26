#include "weights/blob_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/digest.hpp"

namespace davit::weights {
namespace {

constexpr time_t seal_time = 946'684'800;  // The year 2000.
constexpr size_t block_size = size_t{1} << 20;

// Compares bytes, as they pass, with what a file's id says of them.
class Checker {
 public:
  explicit Checker(const File& file) : expected_(cut(file.id, '-').second) {
    if (file.id.starts_with("sha256-")) digest_.emplace(Digest::Algorithm::sha256);
    if (file.id.starts_with("git-")) {
      digest_.emplace(Digest::Algorithm::sha1).add(fmt::format("blob {}", file.size) + '\0');
    }
  }

  void add(std::string_view bytes) {
    bytes_ += bytes.size();
    if (digest_) digest_->add(bytes);
  }

  void add_rest_of(int fd) {
    std::string block(block_size, '\0');
    for (ssize_t got = 0; (got = ::read(fd, block.data(), block.size())) > 0;) {
      add({block.data(), static_cast<size_t>(got)});
    }
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_hash() const { return digest_.has_value(); }
  bool hash_agrees() { return !digest_ || digest_->finish() == expected_; }

 private:
  std::string expected_;
  std::optional<Digest> digest_;
  std::uint64_t bytes_ = 0;
};

// Appends the rest of the file to `partial`, and checks the whole.
Result<> complete(const fs::path& partial, const Source& source, const Listing& listing, const File& file,
                  const std::stop_token& stop) {
  const Descriptor output = TRY(open_file(partial, O_RDWR | O_CREAT | O_APPEND));
  Checker checker(file);
  checker.add_rest_of(output.get());

  bool began = false;
  const auto append = [&](const http::Response& head, std::string_view piece) -> Result<> {
    if (!std::exchange(began, true) && head.status != 206) {
      if (::ftruncate(output.get(), 0) != 0) return fail_system(errno, "empty", partial.native());
      checker = Checker(file);
    }
    if (checker.bytes() + piece.size() > file.size) {
      remove_tree(partial);
      return fail(Code::unavailable, "{} is longer than its listing says", file.remote_path);
    }
    checker.add(piece);
    return write_all(output.get(), piece, partial.native());
  };
  if (checker.bytes() < file.size) TRY(source.read(listing, file, checker.bytes(), append, stop));
  if (checker.bytes() < file.size) return fail(Code::unavailable, "the download of {} ended early", file.remote_path);
  if (checker.bytes() > file.size || !checker.hash_agrees()) {
    remove_tree(partial);
    return fail(Code::unavailable, "{} does not match its checksum", file.remote_path)
        .next_step("try again; if it repeats, a mirror or a proxy is changing the file");
  }
  if (::fsync(output.get()) != 0) return fail_system(errno, "write", partial.native());
  return {};
}

}  // namespace

std::uint64_t BlobStore::bytes_held(const File& file) const {
  // In this order, a rename between the two looks hides nothing.
  const std::uint64_t partial = size_of(partial_path_of(file));
  return std::min(file.size, std::max(partial, size_of(path_of(file))));
}

Result<> BlobStore::fetch(const Source& source, const Listing& listing, const File& file,
                          const std::stop_token& stop) const {
  if (holds(path_of(file), file)) return {};
  TRY(make_folders(folder_));
  const fs::path lock_path = folder_ / (file.id + ".lock");
  Result<FileLock> lock = FileLock::try_acquire(lock_path);
  while (failed_with(lock, Code::conflict) && sleep_for(50ms, stop)) lock = FileLock::try_acquire(lock_path);
  if (!lock) return fail(lock.error());

  if (!holds(path_of(file), file)) {
    remove_tree(path_of(file));
    TRY(complete(partial_path_of(file), source, listing, file, stop));
    TRY(seal(partial_path_of(file)));
    TRY(publish(partial_path_of(file), path_of(file)));
  }
  remove_tree(lock_path);
  return {};
}

Result<> seal(const fs::path& path) {
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = seal_time}}};
  if (::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0) return fail_system(errno, "write", path.native());
  return {};
}

bool holds(const fs::path& path, const File& file) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || std::cmp_not_equal(status.st_size, file.size)) return false;
  return status.st_mtim.tv_sec == seal_time || has_content(path, file);
}

bool has_content(const fs::path& path, const File& file) {
  const Result<Descriptor> input = open_file(path, O_RDONLY);
  Checker checker(file);
  if (!input || !checker.has_hash()) return false;
  checker.add_rest_of(input->get());
  return checker.bytes() == file.size && checker.hash_agrees();
}

}  // namespace davit::weights
