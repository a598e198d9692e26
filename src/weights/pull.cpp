#include "weights/pull.hpp"

#include <map>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "weights/archive.hpp"
#include "weights/choice.hpp"
#include "weights/store.hpp"

namespace davit::weights {
namespace {

constexpr std::string_view work_suffix = ".davit-partial";

std::map<std::string, File> by_path(const Listing& listing) {
  std::map<std::string, File> files;
  for (const File& file : listing.files) files.emplace(file.path, file);
  return files;
}

// An existing folder may be a mount point, which nothing can be renamed onto or into from outside.
fs::path work_folder_for(const fs::path& destination) {
  const fs::path beside =
      destination.parent_path() / fmt::format(".{}{}", destination.filename().native(), work_suffix);
  return path_exists(destination) && !path_exists(beside) ? destination / work_suffix : beside;
}

// A hard link costs no space, but cannot cross file systems.
Result<> link_or_copy(const fs::path& from, const fs::path& to) {
  TRY(make_folders(to.parent_path()));
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (!error) return {};
  if (!fs::copy_file(from, to, error)) return fail_system(error.value(), "write", to.native());
  return mark_verified(to);
}

class Puller {
 public:
  Puller(const Source& source, const PullOptions& request, fs::path destination)
      : source_(source),
        request_(request),
        destination_(std::move(destination)),
        work_(work_folder_for(destination_)),
        store_(request.store.empty() ? work_ : request.store) {}

  Result<Listing> run() {
    TRY(refuse_if_newer(destination_ / record_name));
    TRY(store_.check_format());
    placed_ = read_own_record(destination_ / record_name);
    Listing wanted = TRY(list());
    if (source_.offers_choice()) wanted = choose_weights(wanted, request_.weight_filter);
    if (placed_) wanted.widen_to(placed_->listing);
    if (is_in_place(wanted) && !path_exists(work_)) return placed_->listing;

    const FileLock lock = TRY(lock_destination());
    const FileLock hold = TRY(store_.lock_against_prune());
    Result<Listing> pulled = update_destination(std::move(wanted));
    if (pulled || !has_work_to_resume()) remove_tree(work_);
    return pulled;
  }

 private:
  Result<Listing> update_destination(Listing wanted) {
    placed_ = read_own_record(destination_ / record_name);
    // Another pull may have ended while this one waited, or been cut short while it moved files in.
    for (const auto& earlier : {placed_, read_own_record(moving_)}) {
      if (earlier) wanted.widen_to(earlier->listing);
    }
    if (is_in_place(wanted)) return placed_->listing;
    if (wanted.is_archive) wanted = TRY(fetch_and_unpack(wanted));
    const Listing missing = TRY(find_missing(wanted));
    TRY(fetch(missing));
    fill_in_hashes(wanted);
    if (!request_.store.empty()) TRY(save_record(wanted));
    TRY(install(missing, {request_.uri, wanted}));
    return wanted;
  }

  [[nodiscard]] bool has_work_to_resume() const { return path_exists(moving_) || Store(work_).blobs().bytes() > 0; }

  [[nodiscard]] bool is_in_place(const Listing& wanted) const {
    if (!placed_ || placed_->uri != request_.uri) return false;
    const Listing& placed = placed_->listing;
    const bool is_same = wanted.is_archive ? placed.revision == wanted.files.front().id : placed.is_same_as(wanted);
    return is_same && read_if_whole(destination_);
  }

  // Another model's record does not count, so its files are as safe as the user's own.
  [[nodiscard]] std::optional<Record> read_own_record(const fs::path& path) const {
    std::optional<Record> record = read_record(path);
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
        placed_ && placed_->uri == request_.uri ? placed_ : store_.load_record(request_.uri);
    if (!known) return list_with_retries(source_, request_.download);
    // What an archive held cannot be fetched file by file.
    if (source_.is_pinned() && !is_file_id(known->listing.revision)) return known->listing;
    Result<Listing> listing;
    reporting_waits(source_, request_.download, [&] { listing = source_.list(request_.download.stop); });
    if (!failed_with(listing, Code::unavailable)) return listing;
    log::warning("{}; using what was fetched earlier", listing.error().message);
    return known->listing;
  }

  // The archive's id stands as the revision of what it holds.
  [[nodiscard]] Result<Listing> fetch_and_unpack(const Listing& packed) const {
    const File& archive = packed.files.front();
    const std::optional<Record> known = store_.load_record(request_.uri);
    const auto is_stored = [&](const File& file) { return is_verified_copy(store_.blobs().path_of(file), file); };
    if (known && known->listing.revision == archive.id && std::ranges::all_of(known->listing.files, is_stored)) {
      return known->listing;
    }
    TRY(fetch(packed));
    const std::uint64_t room = std::min(request_.room_to_unpack, free_space_in(store_.folder()));
    std::vector<File> files = TRY(unpack(archive, store_.blobs(), room, request_.download.stop));
    return Listing{archive.id, std::move(files)};
  }

  [[nodiscard]] Result<Listing> find_missing(const Listing& listing) const {
    const std::map<std::string, File> placed = by_path(placed_.value_or(Record()).listing);
    Listing missing{.revision = listing.revision};
    for (const File& file : listing.files) {
      const fs::path path = destination_ / file.path;
      const auto earlier = placed.find(file.path);
      const bool is_own = earlier != placed.end();
      if (is_own && earlier->second.id == file.id ? is_verified_copy(path, earlier->second)
                                                  : has_content(path, store_.blobs().with_hash(file))) {
        continue;
      }
      // A pull that was cut short while it moved files in has left its work folder, and no record.
      if (!is_own && path_exists(path) && !path_exists(moving_)) {
        return fail(Code::already_exists, "{} exists, and is not the model's file of that name", path.native())
            .next_step("move it away, or pull into an empty folder");
      }
      missing.files.push_back(file);
    }
    return missing;
  }

  [[nodiscard]] Result<> fetch(const Listing& missing) const {
    std::uint64_t needed = 0;
    for (const File& file : missing.files) needed += file.size - store_.blobs().bytes_held(file);
    if (const std::uint64_t free = free_space_in(store_.folder()); needed > free) {
      return fail(Code::no_space, "the model needs {} more, and {} has {} free", format_bytes(needed),
                  store_.folder().native(), format_bytes(free))
          .next_step("free some space, or choose another folder");
    }
    return download(source_, missing, store_.blobs(), request_.download);
  }

  void fill_in_hashes(Listing& listing) const {
    std::map<std::string, File> placed = by_path(placed_.value_or(Record()).listing);
    for (File& file : listing.files) {
      file = store_.blobs().with_hash(file);
      if (file.hash().empty() && placed[file.path].id == file.id) file = placed[file.path];
    }
  }

  // What other pulls took of the same revision stays in the record, or it would be pruned.
  [[nodiscard]] Result<> save_record(Listing listing) const {
    Strings uris = source_.aliases(listing);
    uris.push_back(request_.uri);
    for (const std::string& uri : uris) listing.widen_to(store_.load_record(uri).value_or(Record()).listing);
    for (const std::string& uri : uris) TRY(store_.save_record(uri, listing));
    return {};
  }

  [[nodiscard]] Result<> install(const Listing& missing, const Record& wanted) const {
    const fs::path staged = work_ / "staged";
    remove_tree(staged);
    for (const File& file : missing.files) TRY(link_or_copy(store_.blobs().path_of(file), staged / file.path));
    TRY(write_record(staged / record_name, wanted));
    if (!path_exists(destination_)) return durable_rename(staged, destination_);

    if (placed_) TRY(durable_rename(destination_ / record_name, moving_));
    if (!path_exists(moving_)) TRY(write_file(moving_, ""));
    remove_tree(destination_ / record_name);
    const std::map<std::string, File> kept = by_path(wanted.listing);
    for (const auto& [path, file] : by_path(read_own_record(moving_).value_or(Record()).listing)) {
      if (!kept.contains(path)) remove_tree(destination_ / path);
    }
    for (const File& file : missing.files) {
      if (path_exists(destination_ / file.path)) log::info("replacing {}", (destination_ / file.path).native());
      TRY(make_folders((destination_ / file.path).parent_path()));
      TRY(durable_rename(staged / file.path, destination_ / file.path));
    }
    return durable_rename(staged / record_name, destination_ / record_name);
  }

  const Source& source_;
  const PullOptions& request_;
  fs::path destination_;
  fs::path work_;
  // Exists while files move in. It holds the record that they replace, so the next pull knows what is left to remove.
  fs::path moving_ = work_ / "moving";
  Store store_;
  std::optional<Record> placed_;
};

}  // namespace

Result<Listing> pull(const Source& source, PullOptions request) {
  std::error_code error;
  fs::path destination = fs::weakly_canonical(fs::absolute(request.destination, error), error);
  if (error) return fail_system(error.value(), "use", request.destination.native());
  if (!destination.has_filename()) destination = destination.parent_path();
  if (path_exists(destination) && !fs::is_directory(destination, error)) {
    return fail(Code::invalid, "{} is not a folder", destination.native()).next_step("choose another place");
  }
  request.uri = without_secrets(request.uri);
  return Puller(source, request, std::move(destination)).run();
}

bool may_hold_model(const fs::path& folder) {
  const auto is_content = [](const fs::path& entry) {
    return !entry.filename().native().starts_with('.') && entry.filename() != "lost+found";
  };
  return !path_exists(folder / work_suffix) && std::ranges::any_of(entries_of(folder), is_content);
}

bool has_copy_of(const Listing& listing, const fs::path& folder) {
  if (path_exists(folder / record_name)) {
    const std::optional<Record> record = read_if_whole(folder);
    return record && (listing.is_archive ? record->listing.revision == listing.files.front().id
                                         : record->listing.is_same_as(listing));
  }
  return !listing.is_archive && std::ranges::all_of(listing.files, [&](const File& file) {
    return file.path.starts_with('.') || (path_exists(folder / file.path) && size_of(folder / file.path) == file.size);
  });
}

}  // namespace davit::weights
