// Verified files, kept under their ids. Any number of processes may share one store: each file is fetched by one of
// them, and a fetch that was cut short goes on from where it stopped.
#pragma once

#include "weights/partial_file.hpp"

namespace davit::weights {

class BlobStore {
 public:
  // The sole right to fetch one file.
  struct WriteLock {
    FileLock lock;
    std::unique_ptr<PartialFile> partial;
  };
  struct Available {
    Descriptor file;
    std::uint64_t length = 0;
  };

  // `store` is the folder that holds the blobs' own.
  explicit BlobStore(const fs::path& store) : folder_(store / "blobs") {}

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] fs::path path_of(const File& file) const { return folder_ / file.id; }
  // Whole or in part, and not yet checked.
  [[nodiscard]] std::uint64_t bytes_held(const File& file) const;
  // Of all its files, whole or in part.
  [[nodiscard]] std::uint64_t bytes() const;
  // With the hash that was learned when it was fetched, if it had none.
  [[nodiscard]] File with_hash(File file) const;

  // Empty if the store has the file. Fails with Code::conflict while another process is fetching it.
  [[nodiscard]] Result<std::optional<WriteLock>> claim(const File& file) const;
  // Publishes a file whose bytes have all arrived. False if they were wrong, and have been dropped.
  [[nodiscard]] Result<bool> admit(const File& file, WriteLock claim) const;

  // The bytes in a row that the store has from the start of `range`, even of a file that is still arriving.
  [[nodiscard]] Available find(const std::string& id, Range range) const;

 private:
  [[nodiscard]] fs::path beside(const std::string& id, std::string_view suffix) const {
    return folder_ / fmt::format("{}.{}", id, suffix);
  }

  fs::path folder_;
};

// Whether `text` can be a file's id, and so a name in a store.
bool is_file_id(std::string_view text);

}  // namespace davit::weights
