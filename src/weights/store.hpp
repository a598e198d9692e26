// A folder that keeps fetched files for later pulls, with a record of each model that they make up.
#pragma once

#include "weights/blob_store.hpp"
#include "weights/record.hpp"

namespace davit::weights {

class Store {
 public:
  struct Model {
    // All the URIs that it was asked for by.
    Strings uris;
    Listing listing;
    // Whether some folder, such as a pod's, shares its files.
    bool is_in_use = false;
  };

  explicit Store(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] BlobStore blobs() const { return BlobStore(folder_); }
  // Fails if a newer Davit has written here.
  [[nodiscard]] Result<> check_format() const;
  // Keeps `prune` away.
  [[nodiscard]] Result<FileLock> lock_against_prune() const { return FileLock::share(folder_ / "store.lock"); }

  [[nodiscard]] std::optional<Record> load_record(const std::string& uri) const;
  [[nodiscard]] Result<> save_record(const std::string& uri, const Listing& listing) const;

  [[nodiscard]] std::vector<Model> models() const;
  // Forgets the models that `is_unwanted` picks, and removes every file that no other needs. Gives the bytes freed.
  [[nodiscard]] Result<std::uint64_t> prune(const std::function<bool(const Model&)>& is_unwanted) const;

 private:
  // Pods keep the image that they were made with, and one that knows nothing of files left out would take a part of a
  // repository for the whole. Such a record therefore has a name of its own.
  [[nodiscard]] fs::path record_path(const std::string& uri, bool is_whole) const {
    return folder_ / "records" / (sha256_hex(uri) + (is_whole ? ".json" : ".part.json"));
  }

  fs::path folder_;
};

}  // namespace davit::weights
