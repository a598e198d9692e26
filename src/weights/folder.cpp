#include "weights/folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/digest.hpp"

namespace davit::weights {

Result<Listing> Folder::list(const std::stop_token& /*stop*/) const {
  Listing listing;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root_, fs::directory_options::follow_directory_symlink, error);
       !error && entry != end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.contains(".davit-") || name == "lost+found") {
      entry.disable_recursion_pending();
    } else if (!path_exists(*entry)) {
      return fail(Code::not_found, "{} is a link that leads nowhere", entry->path().native())
          .next_step("mount its target too");
    } else if (std::error_code ignored; entry->is_regular_file(ignored)) {
      const std::string path = entry->path().lexically_relative(root_);
      const auto modified = entry->last_write_time(ignored).time_since_epoch().count();
      const std::uint64_t size = size_of(entry->path());
      const std::string version = fmt::format("{}\n{}\n{}", entry->path().native(), size, modified);
      listing.files.push_back({.path = path, .remote_path = path, .size = size, .id = "tag-" + sha256_hex(version)});
    }
  }
  if (error) return fail_system(error.value(), "list", root_.native());
  if (listing.files.empty()) {
    return fail(Code::not_found, "{} holds no files", root_.native()).next_step("check the model's location");
  }
  return listing;
}

Result<> Folder::read(const Listing& /*listing*/, const File& file, std::uint64_t offset, const http::BodySink& sink,
                      const std::stop_token& stop) const {
  const fs::path path = root_ / file.remote_path;
  const Descriptor input = TRY(open_file(path, O_RDONLY));
  std::string block(size_t{4} << 20, '\0');
  while (!stop.stop_requested()) {
    const ssize_t got = ::pread(input.get(), block.data(), block.size(), static_cast<off_t>(offset));
    if (got < 0) return fail_system(errno, "read", path.native());
    if (got == 0) break;
    TRY(sink({.status = 206}, {block.data(), static_cast<size_t>(got)}));
    offset += got;
  }
  return {};
}

}  // namespace davit::weights
