#include "weights/pull.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "weights/record.hpp"

namespace davit::weights {
namespace {

constexpr std::string_view work_suffix = ".davit-partial";

const File* find_file(const Listing& listing, const std::string& path) {
  const auto found = std::ranges::find(listing.files, path, &File::path);
  return found == listing.files.end() ? nullptr : &*found;
}

Result<> check_space(const fs::path& folder, std::uint64_t needed) {
  std::error_code error;
  const std::uint64_t free = fs::space(folder, error).available;
  if (error || needed <= free) return {};
  return fail(Code::no_space, "the model needs {} more, and {} has {} free", format_bytes(needed), folder.native(),
              format_bytes(free))
      .next_step("free some space, or choose another folder");
}

// A hard link costs no space, but cannot cross file systems.
Result<> link_or_copy(const fs::path& from, const fs::path& to) {
  TRY(make_folders(to.parent_path()));
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (!error) return {};
  if (!fs::copy_file(from, to, error)) return fail_system(error.value(), "write", to.native());
  return seal(to);
}

class Puller {
 public:
  Puller(const Source& source, const Pull& request, fs::path destination)
      : source_(source), request_(request), destination_(std::move(destination)) {
    // An existing folder may be a mount point, which nothing can be renamed onto or into from outside.
    const fs::path beside =
        destination_.parent_path() / fmt::format(".{}{}", destination_.filename().native(), work_suffix);
    work_ = path_exists(destination_) && !path_exists(beside) ? destination_ / work_suffix : beside;
    store_ = request.store.empty() ? work_ : request.store;
  }

  Result<Listing> run() {
    placed_ = read_own_record();
    const Record wanted{request_.uri, TRY(list())};
    if (placed_ && placed_->uri == wanted.uri && placed_->listing.files.size() == wanted.listing.files.size() &&
        TRY(find_missing(wanted.listing)).files.empty()) {
      return wanted.listing;
    }

    const FileLock lock = TRY(lock_destination());
    placed_ = read_own_record();
    const Listing missing = TRY(find_missing(wanted.listing));
    TRY(fetch(missing));
    if (!request_.store.empty()) TRY(remember(wanted));
    TRY(install(missing, wanted));
    remove_tree(work_);
    return wanted.listing;
  }

 private:
  [[nodiscard]] fs::path stored_record(const std::string& uri) const {
    return store_ / "records" / (sha256_hex(uri) + ".json");
  }
  [[nodiscard]] BlobStore blobs() const { return BlobStore(store_ / "blobs"); }

  // Another model's record does not count, so its files are as safe as the user's own.
  [[nodiscard]] std::optional<Record> read_own_record() const {
    std::optional<Record> record = read_record(destination_ / record_name);
    const bool is_own = record && (record->uri == request_.uri ||
                                   std::ranges::count(source_.aliases(record->listing), record->uri) > 0);
    return is_own ? record : std::nullopt;
  }

  [[nodiscard]] Result<FileLock> lock_destination() const {
    while (true) {
      TRY(make_folders(work_));
      // Whoever held the lock removes its folder on finishing.
      Result<FileLock> lock = FileLock::acquire(work_ / "lock");
      if (!failed_with(lock, Code::not_found)) return lock;
    }
  }

  [[nodiscard]] Result<Listing> list() const {
    const std::optional<Record> known =
        placed_ && placed_->uri == request_.uri ? placed_ : read_record(stored_record(request_.uri));
    if (known && source_.is_pinned()) return known->listing;
    Result<Listing> listing;
    const auto attempt = [&]() -> Result<> {
      listing = source_.list({});
      return listing || known ? Result<>() : fail(listing.error());
    };
    TRY(with_retries(attempt, [] { return 0; }, {}));
    if (!known || !failed_with(listing, Code::unavailable)) return listing;
    log::warning("{}; using what was fetched earlier", listing.error().message);
    return known->listing;
  }

  [[nodiscard]] Result<Listing> find_missing(const Listing& listing) const {
    Listing missing{.revision = listing.revision};
    for (const File& file : listing.files) {
      const fs::path path = destination_ / file.path;
      const File* earlier = placed_ ? find_file(placed_->listing, file.path) : nullptr;
      if (earlier != nullptr && earlier->id == file.id ? holds(path, file) : has_content(path, file)) continue;
      // A pull that was cut short while it moved files in has left its work folder, and no record.
      if (earlier == nullptr && path_exists(path) && !path_exists(work_ / "moving")) {
        return fail(Code::already_exists, "{} exists, and is not the model's file of that name", path.native())
            .next_step("move it away, or pull into an empty folder");
      }
      missing.files.push_back(file);
    }
    return missing;
  }

  [[nodiscard]] Result<> fetch(const Listing& missing) const {
    std::uint64_t needed = 0;
    for (const File& file : missing.files) needed += file.size - blobs().bytes_held(file);
    TRY(make_folders(store_));
    TRY(check_space(store_, needed));
    return download(source_, missing, blobs(), request_.on_progress);
  }

  [[nodiscard]] Result<> remember(const Record& record) const {
    for (const std::string& alias : source_.aliases(record.listing)) TRY(write_record(stored_record(alias), record));
    return write_record(stored_record(record.uri), record);
  }

  [[nodiscard]] Result<> install(const Listing& missing, const Record& wanted) const {
    const fs::path staged = work_ / "staged";
    remove_tree(staged);
    for (const File& file : missing.files) TRY(link_or_copy(blobs().path_of(file), staged / file.path));
    TRY(write_record(staged / record_name, wanted));
    if (!path_exists(destination_)) return publish(staged, destination_);

    TRY(write_file(work_ / "moving", ""));
    remove_tree(destination_ / record_name);
    const Record earlier = placed_.value_or(Record());
    for (const File& file : earlier.listing.files) {
      if (find_file(wanted.listing, file.path) == nullptr) remove_tree(destination_ / file.path);
    }
    for (const File& file : missing.files) {
      if (path_exists(destination_ / file.path)) log::info("replacing {}", (destination_ / file.path).native());
      TRY(make_folders((destination_ / file.path).parent_path()));
      TRY(publish(staged / file.path, destination_ / file.path));
    }
    return publish(staged / record_name, destination_ / record_name);
  }

  const Source& source_;
  const Pull& request_;
  fs::path destination_;
  fs::path work_;
  fs::path store_;
  std::optional<Record> placed_;
};

}  // namespace

Result<Listing> pull(const Source& source, const Pull& request) {
  std::error_code error;
  fs::path destination = fs::weakly_canonical(fs::absolute(request.destination, error), error);
  if (error) return fail_system(error.value(), "use", request.destination.native());
  if (!destination.has_filename()) destination = destination.parent_path();
  if (path_exists(destination) && !fs::is_directory(destination, error)) {
    return fail(Code::invalid, "{} is not a folder", destination.native()).next_step("choose another place");
  }
  return Puller(source, request, std::move(destination)).run();
}

}  // namespace davit::weights
