#include "agent/model_copy.hpp"

#include "base/log.hpp"
#include "base/pattern.hpp"

namespace davit::agent {
namespace {

constexpr int format_version = 1;
constexpr std::string_view marker_name = "copy.json";

Json read_marker(const fs::path& folder) {
  return parse_json(read_file(folder / marker_name).value_or("")).value_or(Json());
}

Duration age_of(const fs::path& path) {
  std::error_code error;
  const auto written = fs::last_write_time(path, error);
  return error ? Duration::max() : fs::file_time_type::clock::now() - written;
}

}  // namespace

ModelCopy::ModelCopy(fs::path root, const api::ModelCache& cache, std::string group)
    : root_(std::move(root)),
      name_(cache.copy_name()),
      model_subpath_(cache.model_subpath()),
      group_(std::move(group)) {}

ModelCopy::ModelCopy(fs::path root, std::string name, const Json& marker)
    : root_(std::move(root)),
      name_(std::move(name)),
      model_subpath_(fmt::format("models/{}", cut(name_, '-').first)),
      group_(text_at(marker, "group")) {}

std::vector<ModelCopy> ModelCopy::find_all(const fs::path& root) {
  std::vector<ModelCopy> copies;
  for (const fs::path& folder : entries_of(api::copies_in(root))) {
    const Json marker = read_marker(folder);
    if (is_copy_name(folder.filename().native()) && integer_at(marker, "format") == format_version) {
      copies.push_back({root, folder.filename(), marker});
    }
  }
  return copies;
}

weights::Store ModelCopy::store_of(const fs::path& root, const std::string& name) {
  return weights::Store(api::copies_in(root) / name);
}

Result<> ModelCopy::prepare() const {
  const Json marker = read_marker(folder());
  if (integer_at(marker, "format") > format_version) {
    return fail(Code::invalid, "{} was made by a newer Davit", folder().native()).next_step("upgrade, or remove it");
  }
  TRY(make_folders(files().parent_path()));
  const Json wanted{{"format", format_version}, {"group", group_}};
  return marker == wanted ? Result<>() : write_file(folder() / marker_name, to_text(wanted));
}

void ModelCopy::adopt(const weights::Listing& listing) const {
  const weights::BlobStore blobs = store().blobs();
  std::error_code ignored;
  if (!is_public() || fs::is_symlink(root_ / model_subpath_, ignored) || !make_folders(blobs.folder())) return;
  for (const weights::File& file : listing.files) {
    const fs::path left = root_ / model_subpath_ / file.path;
    if (!path_exists(blobs.path_of(file)) && !fs::is_symlink(left, ignored) && has_content(left, file)) {
      fs::create_hard_link(left, blobs.path_of(file), ignored);
    }
  }
}

Result<> ModelCopy::link() const {
  const fs::path path = root_ / model_subpath_;
  std::error_code error;
  if (!is_public() || fs::is_symlink(path, error)) return {};
  TRY(make_folders(path.parent_path()));
  // A kubelet leaves an empty folder where a pod came too early. A full one is KServe's, and stays.
  if (path_exists(path) && !fs::remove(path, error)) return {};
  fs::create_directory_symlink(link_target(), path, error);
  if (error) return fail_system(error.value(), "create", path.native());
  return {};
}

bool ModelCopy::verify_and_prune(Duration scrub_interval, const std::stop_token& stop) const {
  const fs::path record_path = files() / weights::record_name;
  const fs::path scrubbed = folder() / "scrubbed";
  const std::optional<weights::Record> record = weights::read_record(record_path);
  if (!record) return false;
  const bool scrubs = std::min(age_of(record_path), age_of(scrubbed)) > scrub_interval;
  bool is_whole = true;
  for (const weights::File& file : record->listing.files) {
    const fs::path path = files() / file.path;
    if (scrubs && !stop.stop_requested() ? has_content(path, file) : is_verified_copy(path, file)) continue;
    log::warning("{} is damaged or missing", path.native());
    const fs::path blob = store().blobs().path_of(file);
    if (!has_content(blob, file)) remove_tree(blob);
    remove_tree(path);
    is_whole = false;
  }
  if (!is_whole) remove_tree(record_path);
  if (scrubs && !stop.stop_requested()) std::ignore = write_file(scrubbed, "");
  return is_whole;
}

// The marker goes last, so that a removal that is cut short is taken up again.
void ModelCopy::remove() const {
  std::error_code error;
  if (fs::read_symlink(root_ / model_subpath_, error) == link_target()) remove_tree(root_ / model_subpath_);
  remove_tree(files() / weights::record_name);
  for (const fs::path& entry : entries_of(folder())) {
    if (entry.filename() != marker_name) remove_tree(entry);
  }
  remove_tree(folder());
}

bool is_copy_name(std::string_view text) { return matches_pattern(text, "^[0-9a-f]{16}(-[0-9a-f]{16})?$"); }

}  // namespace davit::agent
