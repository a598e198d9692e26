#include "weights/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <unistd.h>

#include <clocale>
#include <map>

#include "base/pattern.hpp"
#include "base/quantity.hpp"

namespace davit::weights {
namespace {

constexpr size_t max_entries = 100'000;
constexpr size_t unpack_step_bytes = 256 << 10;
constexpr int max_link_depth = 16;

// libarchive gives names in the thread's locale, and fails on those that the plain C locale cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    ::uselocale(earlier_);
    if (locale_ != nullptr) ::freelocale(locale_);
  }

 private:
  locale_t locale_ = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t earlier_ = ::uselocale(locale_);
};

Result<std::string> entry_path(const fs::path& path, std::string_view entry) {
  std::string normal = path.lexically_normal();
  if (!stays_inside(normal)) return fail(Code::invalid, "\"{}\" leads outside the model's folder", entry);
  while (normal.ends_with('/')) normal.pop_back();
  return normal;
}

class Unpacker {
 public:
  Unpacker(const File& packed, const BlobStore& store, std::uint64_t room, std::stop_token stop)
      : store_(store),
        path_(store.path_of(packed)),
        staged_(path_.native() + ".entry"),
        room_(room),
        stop_(std::move(stop)) {}

  Result<std::vector<File>> run() {
    const FileLock lock = TRY(FileLock::acquire(path_.native() + ".unpacking"));
    const Utf8Locale locale;
    const Result<> read = read_entries();
    remove_tree(staged_);
    TRY(read);
    TRY(resolve_links());
    std::vector<File> files;
    for (auto& [path, file] : files_) files.push_back(std::move(file));
    return select_files(std::move(files), "");
  }

 private:
  Result<> read_entries() {
    for (const auto support :
         {archive_read_support_format_tar, archive_read_support_format_zip, archive_read_support_filter_gzip,
          archive_read_support_filter_bzip2, archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
      support(reader_.get());
    }
    if (archive_read_open_filename(reader_.get(), path_.c_str(), unpack_step_bytes) != ARCHIVE_OK) return damaged();
    for (size_t count = 0; count < max_entries; ++count) {
      archive_entry* entry = nullptr;
      const int status = archive_read_next_header(reader_.get(), &entry);
      if (status == ARCHIVE_EOF) return {};
      if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) return damaged();
      TRY(take(entry));
    }
    return too_many();
  }

  Result<> take(archive_entry* entry) {
    const std::string name = archive_entry_pathname(entry);
    if (!stays_inside(name)) return fail(Code::invalid, "\"{}\" would lie outside the model's folder", name);
    const std::string path = TRY(entry_path(name, name));
    if (const char* target = archive_entry_hardlink(entry)) {
      links_[path] = TRY(entry_path(target, name));
    } else if (archive_entry_filetype(entry) == AE_IFLNK && archive_entry_symlink(entry) != nullptr) {
      links_[path] = TRY(entry_path(fs::path(path).parent_path() / archive_entry_symlink(entry), name));
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      files_[path] = TRY(store_content(path));
    } else if (archive_entry_filetype(entry) != AE_IFDIR) {
      return fail(Code::invalid, "\"{}\" is not a file, a folder or a link", name);
    }
    return {};
  }

  Result<File> store_content(const std::string& path) {
    const Descriptor output = TRY(open_file(staged_, O_WRONLY | O_CREAT | O_TRUNC));
    Digest digest(Digest::Algorithm::sha256);
    File file{.remote_path = path};
    while (const la_ssize_t got = archive_read_data(reader_.get(), step_.data(), step_.size())) {
      if (got < 0) return damaged();
      if (stop_.stop_requested()) return fail(Code::unavailable, "it was cancelled");
      file.size += got;
      unpacked_ += got;
      if (unpacked_ > room_) {
        return fail(Code::no_space, "it unpacks to more than the {} that there is room for", format_bytes(room_));
      }
      const std::string_view bytes(step_.data(), got);
      digest.add(bytes);
      TRY(write_all(output.get(), bytes, staged_.native()));
    }
    file.id = "sha256-" + digest.finish();
    if (is_verified_copy(store_.path_of(file), file)) return file;
    if (::fsync(output.get()) != 0) return fail_system(errno, "write", staged_.native());
    TRY(mark_verified(staged_));
    TRY(durable_rename(staged_, store_.path_of(file)));
    return file;
  }

  // A link may lead to a folder, or to another link, so each pass takes those whose targets wait for no other.
  Result<> resolve_links() {
    for (int run_within_limit = 0; run_within_limit < max_link_depth && !links_.empty(); ++run_within_limit) {
      for (auto link = links_.begin(); link != links_.end();) {
        const auto& [path, target] = *link;
        const auto pending = links_.lower_bound(target + '/');
        const bool waits = pending != links_.end() && pending->first.starts_with(target + '/');
        link = !waits && copy(target, path) ? links_.erase(link) : std::next(link);
        if (files_.size() > max_entries) return too_many();
      }
    }
    if (links_.empty()) return {};
    return fail(Code::invalid, "\"{}\" is a link that leads nowhere", links_.begin()->first);
  }

  bool copy(const std::string& from, const std::string& to) {
    std::vector<File> copies;
    if (files_.contains(from)) copies.push_back(files_[from]);
    for (auto below = files_.lower_bound(from + '/'); below != files_.end() && below->first.starts_with(from + '/');
         ++below) {
      copies.push_back(below->second);
    }
    for (File& file : copies) {
      file.remote_path = to + file.remote_path.substr(from.size());
      files_[file.remote_path] = file;
    }
    return !copies.empty();
  }

  [[nodiscard]] Failure damaged() const {
    const char* reason = archive_error_string(reader_.get());
    return fail(Code::invalid, "cannot unpack it: {}", reason == nullptr ? "it is damaged" : reason);
  }
  static Failure too_many() { return fail(Code::too_large, "it has over {} entries", max_entries); }

  const BlobStore& store_;
  fs::path path_;
  fs::path staged_;
  std::uint64_t room_;
  std::stop_token stop_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  std::string step_ = std::string(unpack_step_bytes, '\0');
  std::uint64_t unpacked_ = 0;
  std::map<std::string, File> files_;
  // To their targets.
  std::map<std::string, std::string> links_;
};

}  // namespace

bool is_archive_name(std::string_view name) {
  return matches_pattern(name, R"((?i)\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)$)");
}

Result<std::vector<File>> unpack(const File& archive, const BlobStore& store, std::uint64_t room,
                                 const std::stop_token& stop) {
  Result<std::vector<File>> files = Unpacker(archive, store, room, stop).run();
  if (!files) return fail(files.error()).within(archive.remote_path);
  return files;
}

}  // namespace davit::weights
