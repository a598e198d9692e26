// One model on this node's disk:
//
//   ROOT/davit/NAME/copy.json          says that Davit made the folder, and for what
//   ROOT/davit/NAME/blobs, records     its store
//   ROOT/davit/NAME/volume/models/KEY  the files, as hard links; pods mount `volume`
//   ROOT/models/KEY                    KServe's place for a public model, as a link to those
#pragma once

#include "api/model_cache.hpp"
#include "weights/store.hpp"

namespace davit::agent {

class ModelCopy {
 public:
  ModelCopy(fs::path root, const api::ModelCache& cache, std::string group);
  // Those that an agent made below `root`.
  static std::vector<ModelCopy> find_all(const fs::path& root);
  static weights::Store store_of(const fs::path& root, const std::string& name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& group() const { return group_; }
  [[nodiscard]] const std::string& model_subpath() const { return model_subpath_; }
  [[nodiscard]] bool is_public() const { return model_subpath_.ends_with(name_); }
  [[nodiscard]] fs::path volume() const { return api::volume_of(root_, name_); }
  [[nodiscard]] fs::path files() const { return volume() / model_subpath_; }
  [[nodiscard]] weights::Store store() const { return store_of(root_, name_); }
  [[nodiscard]] std::uint64_t bytes() const { return store().blobs().bytes(); }

  // Makes the volume, so that a pod can mount it and wait.
  [[nodiscard]] Result<> prepare() const;
  // Takes over the right ones of the files that KServe's own agent left in its place.
  void adopt(const weights::Listing& listing) const;
  [[nodiscard]] Result<> link() const;

  // Whether it is complete. Damaged files are removed, and with them the record that new pods wait for. Every byte is
  // read if that was last done over `scrub_interval` ago.
  [[nodiscard]] bool verify_and_prune(Duration scrub_interval, const std::stop_token& stop) const;
  void remove() const;

 private:
  ModelCopy(fs::path root, std::string name, const Json& marker);
  [[nodiscard]] fs::path folder() const { return api::copies_in(root_) / name_; }
  [[nodiscard]] fs::path link_target() const {
    return files().lexically_relative((root_ / model_subpath_).parent_path());
  }

  fs::path root_;
  std::string name_;
  std::string model_subpath_;
  std::string group_;
};

// Whether `text` can be a copy's name, and so a folder's.
bool is_copy_name(std::string_view text);

}  // namespace davit::agent
