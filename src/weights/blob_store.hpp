// Verified files, kept under their ids. Any number of processes may share one store: each file is fetched by one of
// them, and a fetch that was cut short goes on from where it stopped.
#pragma once

#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

class BlobStore {
 public:
  explicit BlobStore(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] fs::path path_of(const File& file) const { return folder_ / file.id; }
  // Whole or in part, and not yet checked.
  [[nodiscard]] std::uint64_t bytes_held(const File& file) const;
  // Makes one attempt at what is missing of the file.
  [[nodiscard]] Result<> fetch(const Source& source, const Listing& listing, const File& file,
                               const std::stop_token& stop) const;

 private:
  [[nodiscard]] fs::path partial_path_of(const File& file) const { return folder_ / (file.id + ".part"); }

  fs::path folder_;
};

// Marks a file as checked by giving it a fixed modification time, which any later write changes.
Result<> seal(const fs::path& path);
// Whether `path` holds the file. It is read only if its seal is broken.
bool holds(const fs::path& path, const File& file);
// Reads all of `path`. False for an id that is no hash.
bool has_content(const fs::path& path, const File& file);

}  // namespace davit::weights
