#include "weights/source.hpp"

#include <fnmatch.h>

#include "base/files.hpp"
#include "weights/folder.hpp"
#include "weights/hub.hpp"
#include "weights/s3_prefix.hpp"

namespace davit::weights {
namespace {

constexpr size_t max_names_shown = 8;

// Empty if `location` does not pick the file.
std::string place_of(const std::string& path, const std::string& location) {
  if (location.empty()) return path;
  if (path.starts_with(location + '/')) return path.substr(location.size() + 1);
  if (path == location) return path.substr(path.rfind('/') + 1);
  if (::fnmatch(location.c_str(), path.c_str(), FNM_EXTMATCH) != 0) return {};
  return path.substr(location.rfind('/', location.find_first_of(glob_characters)) + 1);
}

std::string advise(const std::vector<File>& files, const std::string& location) {
  Strings names;
  for (const File& file : files) names.push_back(file.remote_path);
  if (std::string guess = did_you_mean(location, names); !guess.empty()) return guess;
  if (names.size() > max_names_shown) {
    names[max_names_shown] = fmt::format("and {} more", names.size() - max_names_shown);
    names.resize(max_names_shown + 1);
  }
  return names.empty() ? "check the name" : "it holds " + join(names, ", ");
}

}  // namespace

std::uint64_t Listing::bytes() const {
  std::uint64_t total = 0;
  for (const File& file : files) total += file.size;
  return total;
}

Result<std::unique_ptr<Source>> open_source(std::string_view uri) {
  if (uri.starts_with(hub_scheme)) {
    HubModel model = TRY(parse_hub_uri(uri));
    return std::make_unique<Hub>(std::move(model), HubAccess::from_environment());
  }
  if (uri.starts_with(s3_scheme)) return S3Prefix::open(uri);
  if (uri.starts_with(folder_scheme)) return std::make_unique<Folder>(uri.substr(folder_scheme.size()));
  return fail(Code::invalid, "\"{}\" is not a model's address", uri)
      .next_step("write hf://OWNER/MODEL[:REVISION][/PATH], s3://BUCKET/PREFIX or file://FOLDER");
}

Result<std::vector<File>> select_files(std::vector<File> files, const std::string& location) {
  std::vector<File> chosen;
  for (File& file : files) {
    file.path = place_of(file.remote_path, location);
    if (file.path.empty()) continue;
    if (!stays_inside(file.path)) {
      return fail(Code::invalid, "the file \"{}\" would lie outside the model's folder", file.remote_path);
    }
    chosen.push_back(file);
  }
  if (!chosen.empty()) return chosen;
  return fail(Code::not_found, "no file matches \"{}\"", location).next_step("{}", advise(files, location));
}

}  // namespace davit::weights
