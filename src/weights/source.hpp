// Where a model's files come from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "weights/rate_limit.hpp"
#include "weights/speed_check.hpp"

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
  // For a tag: "sha256-HEX", once someone has read the file from its source.
  std::string learned_hash;

  // Empty if none is known.
  [[nodiscard]] const std::string& hash() const { return id.starts_with("tag-") ? learned_hash : id; }
};

struct Listing {
  // The commit, where the source has them. For what an archive held, the archive's id.
  std::string revision;
  std::vector<File> files;
  // Whether the model is what its only file unpacks to.
  bool is_archive = false;
  // The source's other files, which hold the same weights in other formats.
  std::vector<File> left_out;

  // With nothing left out.
  [[nodiscard]] Listing whole() const;
  // Takes in those of the files left out that `other` has, if it is of the same revision.
  void widen_to(const Listing& other);
  [[nodiscard]] std::uint64_t bytes() const;
  [[nodiscard]] bool has_all_hashes() const;
  // The revision, if it is a commit.
  [[nodiscard]] std::string commit() const;
  // Whether both name the same versions of the same files.
  [[nodiscard]] bool is_same_as(const Listing& other) const;
};

struct Range {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + length; }
};

// A request for part of a file. A server that ignores the range answers 200 in place of 206, and sends all of it.
struct ReadRequest {
  const Listing& listing;
  const File& file;
  Range range;
  http::BodySink sink;
  std::stop_token stop;
  SpeedCheck& speed;

  // Refuses an answer that is of another range, or too slow. If `id_of` is given, it must find the file's id in the
  // answer's head.
  [[nodiscard]] http::Request request(std::string url,
                                      std::function<std::string(const http::Response&)> id_of = {}) const;
};

// Safe to share between threads.
class Source {
 public:
  virtual ~Source() = default;

  // Whether every listing is the same, so that a remembered one needs no second look.
  [[nodiscard]] virtual bool is_pinned() const { return false; }
  // Other URIs that may be given `listing` while the source cannot be reached.
  [[nodiscard]] virtual Strings aliases(const Listing& /*listing*/) const { return {}; }
  // Whether its listing is a repository's, of which one set of weights is enough.
  [[nodiscard]] virtual bool offers_choice() const { return false; }
  [[nodiscard]] virtual Result<Listing> list(const std::stop_token& stop) const = 0;
  [[nodiscard]] virtual Result<> read(const ReadRequest& read) const = 0;
  // Told that what it gave for `file` did not match the hash.
  virtual void on_hash_mismatch(const File& /*file*/) const {}
  // Empty unless a call is waiting on a rate limit.
  [[nodiscard]] virtual std::optional<RateLimit::Wait> current_wait() const { return rate_limit_.current(); }

 protected:
  [[nodiscard]] const RateLimit& rate_limit() const { return rate_limit_; }

 private:
  RateLimit rate_limit_;
};

// Endpoints and credentials come from `variables`, and from the files that those name.
Result<std::unique_ptr<Source>> open_source(std::string_view uri, const StringMap& variables);

// A URL's password and query may be credentials, so they are neither shown nor written down.
std::string without_secrets(const std::string& uri);

// An id for one version of a file whose source gives no hash.
std::string tag_for(std::string_view version);

// Globs are those of bash's extglob, such as "*.json" and "@(a|b)", and a star also matches slashes.
inline constexpr std::string_view glob_characters = "*?[\\@+!";
bool matches_glob(const std::string& path, const std::string& glob);
inline bool is_plain_path(std::string_view text) {
  return text.find_first_of(glob_characters) == std::string_view::npos;
}

// Keeps the files that `location` picks, which is a file, a folder, a glob or empty, and gives each its place in the
// model's folder: its path below the location's last fixed folder.
Result<std::vector<File>> select_files(std::vector<File> files, const std::string& location);

// "SCHEME://BUCKET[/LOCATION]"
struct BucketUri {
  std::string bucket;
  std::string location;

  static Result<BucketUri> parse(std::string_view uri);
  // The files that the location picks, of those that `list_objects` finds with a prefix.
  using ListObjects = std::function<Result<std::vector<File>>(const std::string& prefix)>;
  [[nodiscard]] Result<Listing> list(const ListObjects& list_objects) const;
};

}  // namespace davit::weights
