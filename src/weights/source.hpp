// Where a model's files come from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::weights {

struct File {
  // Inside the model's folder.
  std::string path;
  // As the source names it.
  std::string remote_path;
  std::uint64_t size = 0;
  // "sha256-HEX" and "git-HEX" (a git blob's SHA-1) can be checked against the content. "tag-HEX" only tells one
  // version of a file from another.
  std::string id;
};

struct Listing {
  // The commit, where the source has them.
  std::string revision;
  std::vector<File> files;

  [[nodiscard]] std::uint64_t bytes() const;
};

class Source {
 public:
  virtual ~Source() = default;

  // Whether every listing is the same, so that a remembered one needs no second look.
  [[nodiscard]] virtual bool is_pinned() const = 0;
  // Other URIs that may be given `listing` while the source cannot be reached.
  [[nodiscard]] virtual Strings aliases(const Listing& /*listing*/) const { return {}; }
  [[nodiscard]] virtual Result<Listing> list(const std::stop_token& stop) const = 0;
  // Asks for the bytes from `offset` on. A server that ignores the range answers 200 in place of 206.
  [[nodiscard]] virtual Result<> read(const Listing& listing, const File& file, std::uint64_t offset,
                                      const http::BodySink& sink, const std::stop_token& stop) const = 0;
};

// Credentials and endpoints come from the environment.
Result<std::unique_ptr<Source>> open_source(std::string_view uri);

// Globs are those of bash's extglob, such as "*.json" and "@(a|b)", and a star also matches slashes.
inline constexpr std::string_view glob_characters = "*?[\\@+!";

// Keeps the files that `location` picks, which is a file, a folder, a glob or empty, and gives each its place in the
// model's folder: its path below the location's last fixed folder.
Result<std::vector<File>> select_files(std::vector<File> files, const std::string& location);

}  // namespace davit::weights
