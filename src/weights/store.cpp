#include "weights/store.hpp"

#include <map>
#include <set>

#include "weights/choice.hpp"
#include "weights/formats.hpp"
#include "weights/hub.hpp"

namespace davit::weights {
namespace {

bool is_shared(const fs::path& path) {
  std::error_code error;
  return fs::hard_link_count(path, error) > 1 && !error;
}

// Models have small files in common, so one shared file says nothing. Of a repository, a folder may have just one of
// the sets of weights that are stored.
bool is_in_use(const Store::Model& model, const BlobStore& blobs) {
  const auto is_linked = [&](const File& file) { return is_shared(blobs.path_of(file)); };
  const auto is_linked_weights = [&](const File& file) { return holds_tensors(file.path) && is_linked(file); };
  const std::vector<File>& files = model.listing.files;
  const bool has_a_set = model.uris.front().starts_with(hub_scheme) && std::ranges::any_of(files, is_linked_weights);
  return std::ranges::all_of(
      files, [&](const File& file) { return is_linked(file) || (has_a_set && is_optional(file.path)); });
}

}  // namespace

Result<> Store::check_format() const {
  for (const fs::path& path : entries_of(folder_ / "records")) TRY(refuse_if_newer(path));
  return {};
}

std::optional<Record> Store::load_record(const std::string& uri) const {
  return read_record(record_path(uri, true)).or_else([&] { return read_record(record_path(uri, false)); });
}

Result<> Store::save_record(const std::string& uri, const Listing& listing) const {
  const bool is_whole = listing.left_out.empty();
  TRY(write_record(record_path(uri, is_whole), {uri, listing}));
  remove_tree(record_path(uri, !is_whole));
  return {};
}

std::vector<Store::Model> Store::models() const {
  std::map<std::string, Model> by_content;
  for (const fs::path& path : entries_of(folder_ / "records")) {
    const std::optional<Record> record = read_record(path);
    if (!record) continue;
    Model& model = by_content[format_record({.listing = record->listing})];
    model.uris.insert(std::ranges::upper_bound(model.uris, record->uri), record->uri);
    model.listing = record->listing;
  }
  std::vector<Model> models;
  for (auto& [content, model] : by_content) {
    model.is_in_use = is_in_use(model, blobs());
    models.push_back(std::move(model));
  }
  std::ranges::sort(models, {}, &Model::uris);
  return models;
}

Result<std::uint64_t> Store::prune(const std::function<bool(const Model&)>& is_unwanted) const {
  TRY(check_format());
  if (!path_exists(blobs().folder())) return 0;
  const Result<FileLock> lock = FileLock::try_acquire(folder_ / "store.lock");
  if (failed_with(lock, Code::conflict)) {
    return fail(Code::conflict, "a pull is using {}", folder_.native()).next_step("prune when it has ended");
  }
  if (!lock) return fail(lock.error());

  std::set<std::string, std::less<>> needed;
  for (const Model& model : models()) {
    if (is_unwanted(model)) {
      for (const std::string& uri : model.uris) remove_tree(record_path(uri, model.listing.left_out.empty()));
    } else {
      for (const File& file : model.listing.files) needed.insert(file.id);
    }
  }
  std::uint64_t freed = 0;
  for (const fs::path& path : entries_of(blobs().folder())) {
    const std::string id = path.stem();
    if (!is_file_id(id) || needed.contains(id)) continue;
    if (!is_shared(path)) freed += std::min(size_of(path), space_taken_by(path));
    remove_tree(path);
  }
  return freed;
}

}  // namespace davit::weights
