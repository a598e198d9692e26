// Tells whether a file has the content that its listing promises.
#pragma once

#include "base/digest.hpp"
#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

// Hashes a file from its beginning, in as many steps as the caller likes.
class FileHasher {
 public:
  explicit FileHasher(const File& file);

  [[nodiscard]] std::uint64_t position() const { return position_; }
  // False if the file ends sooner, or cannot be read.
  bool advance(int fd, std::uint64_t end);
  // In the form of File::hash. It is a SHA-256 for a file that has none.
  std::string finish();

 private:
  bool is_git_;
  Digest digest_;
  std::uint64_t position_ = 0;
};

// Marks a file as checked by giving it a fixed modification time, which any later write changes.
Result<> mark_verified(const fs::path& path);
// Whether `path` holds the file. It is read only if that mark is gone.
bool is_verified_copy(const fs::path& path, const File& file);
// Reads all of `path`. False for a file with no known hash.
bool has_content(const fs::path& path, const File& file);

}  // namespace davit::weights
