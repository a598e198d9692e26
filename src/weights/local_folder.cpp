#include "weights/local_folder.hpp"

#include <fcntl.h>

#include "weights/archive.hpp"

namespace davit::weights {
namespace {

constexpr std::uint64_t step_bytes = 256 << 10;

File describe(const fs::path& path, std::string place) {
  std::error_code ignored;
  const auto modified = fs::last_write_time(path, ignored).time_since_epoch().count();
  const std::uint64_t size = size_of(path);
  return {std::move(place), path, size, tag_for(fmt::format("{}\n{}\n{}", path.native(), size, modified))};
}

Result<Listing> list_folder(const fs::path& root) {
  std::error_code error;
  Listing listing;
  for (fs::recursive_directory_iterator entry(root, fs::directory_options::follow_directory_symlink, error);
       !error && entry != end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.contains(".davit-") || name == "lost+found") {
      entry.disable_recursion_pending();
    } else if (!path_exists(*entry)) {
      return fail(Code::not_found, "{} is a link that leads nowhere", entry->path().native())
          .next_step("mount its target too");
    } else if (std::error_code ignored; entry->is_regular_file(ignored)) {
      listing.files.push_back(describe(*entry, entry->path().lexically_relative(root)));
    }
  }
  if (error) return fail_system(error.value(), "list", root.native());
  if (listing.files.empty()) {
    return fail(Code::not_found, "{} holds no files", root.native()).next_step("check the model's location");
  }
  return listing;
}

}  // namespace

Result<Listing> LocalFolder::list(const std::stop_token& /*stop*/) const {
  const std::string& path = root_.native();
  if (std::error_code ignored; fs::is_regular_file(root_, ignored)) {
    return Listing{.files = {describe(root_, root_.filename())}, .is_archive = is_archive_name(path)};
  }
  // The last folder that exists is the fixed one, whatever characters its name has.
  fs::path fixed = root_;
  while (!path_exists(fixed) && fixed.has_relative_path()) fixed = fixed.parent_path();
  const std::string glob = path.substr(std::min(path.size(), fixed.native().size() + 1));
  const bool is_glob = glob.substr(0, glob.find('/')).find_first_of(glob_characters) != std::string::npos;
  if (!is_glob) return list_folder(root_);
  Listing listing = TRY(list_folder(fixed));
  std::erase_if(listing.files, [&](const File& file) { return !matches_glob(file.path, glob); });
  if (listing.files.empty()) return fail(Code::not_found, "no file matches {}", path);
  return listing;
}

Result<> LocalFolder::read(const ReadRequest& read) const {
  const std::string& path = read.file.remote_path;
  const Descriptor input = TRY(open_file(path, O_RDONLY));
  std::string step;
  for (std::uint64_t offset = read.range.offset; offset < read.range.end(); offset += step.size()) {
    step.resize(std::min(step_bytes, read.range.end() - offset));
    if (!read_at(input.get(), offset, step) || describe(path, "").id != read.file.id) {
      return fail(Code::conflict, "{} changed, or could not be read, while it was being copied", path)
          .next_step("pull again");
    }
    TRY(read.sink({.status = 206}, step));
  }
  return {};
}

}  // namespace davit::weights
