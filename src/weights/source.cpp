#include "weights/source.hpp"

#include <fnmatch.h>

#include <set>

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "weights/archive.hpp"
#include "weights/gcs_prefix.hpp"
#include "weights/hub.hpp"
#include "weights/local_folder.hpp"
#include "weights/record.hpp"
#include "weights/s3_prefix.hpp"
#include "weights/web_file.hpp"

namespace davit::weights {
namespace {

constexpr size_t max_names_shown = 8;

// Empty if `location` does not pick the file.
std::string place_of(const std::string& path, const std::string& location) {
  if (location.empty()) return path;
  if (path.starts_with(location + '/')) return path.substr(location.size() + 1);
  if (path == location) return path.substr(path.rfind('/') + 1);
  if (!matches_glob(path, location)) return {};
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

// A source may name a file twice, or a file and a folder alike, as no folder can.
Result<> check_places(const std::vector<File>& files) {
  std::set<std::string> places;
  for (const File& file : files) {
    if (!places.insert(file.path).second) return fail(Code::invalid, "two files would both be \"{}\"", file.path);
  }
  for (const std::string& place : places) {
    const auto below = places.lower_bound(place + '/');
    if (below != places.end() && below->starts_with(place + '/')) {
      return fail(Code::invalid, "\"{}\" is both a file and a folder", place);
    }
  }
  return {};
}

using Versions = std::set<std::pair<std::string_view, std::string_view>>;

Versions versions_in(const Listing& listing) {
  Versions versions;
  for (const File& file : listing.files) versions.emplace(file.path, file.id);
  return versions;
}

// Tools that show a bucket as folders mark each with an empty object: "a/", "a_$folder$", or just "a".
void drop_folder_markers(std::vector<File>& objects) {
  std::set<std::string> keys;
  for (const File& object : objects) keys.insert(object.remote_path);
  std::erase_if(objects, [&](const File& object) {
    const std::string& key = object.remote_path;
    const auto below = keys.lower_bound(key + '/');
    const bool is_folder = key.ends_with("_$folder$") || (below != keys.end() && below->starts_with(key + '/'));
    return key.ends_with('/') || (object.size == 0 && is_folder);
  });
}

// A policy that is scoped to a folder lets a caller list "FOLDER/" and not "FOLDER", so that is asked for first.
Result<std::vector<File>> list_location(const std::string& location, const BucketUri::ListObjects& list_objects) {
  if (location.empty() || !is_plain_path(location)) {
    return list_objects(location.substr(0, location.find_first_of(glob_characters)));
  }
  Result<std::vector<File>> folder = list_objects(location + '/');
  const bool may_be_file = folder ? folder->empty() : folder.error().code == Code::denied;
  if (!may_be_file) return folder;
  Result<std::vector<File>> file = list_objects(location);
  return failed_with(file, Code::denied) ? folder : file;
}

// A server that ignores ranges sends the whole file, and anything else would be written to the wrong place.
bool is_what_was_asked(const http::Response& head, const ReadRequest& read) {
  const std::string_view range = head.header("content-range");
  if (head.status == 206) return range.starts_with(fmt::format("bytes {}-", read.range.offset));
  const auto length = parse_number<std::uint64_t>(head.header("content-length"));
  return length.value_or(read.file.size) == read.file.size && (range.empty() || range.starts_with("bytes 0-"));
}

}  // namespace

Listing Listing::whole() const {
  Listing all{revision, files, is_archive};
  all.files.insert(all.files.end(), left_out.begin(), left_out.end());
  return all;
}

void Listing::widen_to(const Listing& other) {
  if (other.revision != revision) return;
  const Versions held = versions_in(other);
  const auto is_held = [&](const File& file) { return held.contains({file.path, file.id}); };
  std::ranges::copy_if(left_out, std::back_inserter(files), is_held);
  std::erase_if(left_out, is_held);
}

std::uint64_t Listing::bytes() const {
  std::uint64_t total = 0;
  for (const File& file : files) total += file.size;
  return total;
}

bool Listing::has_all_hashes() const {
  return std::ranges::none_of(files, [](const File& file) { return file.hash().empty(); });
}

std::string Listing::commit() const { return is_hex(revision, 40) ? revision : ""; }

bool Listing::is_same_as(const Listing& other) const {
  return revision == other.revision && versions_in(*this) == versions_in(other);
}

http::Request ReadRequest::request(std::string url, std::function<std::string(const http::Response&)> id_of) const {
  http::Request request{.url = std::move(url), .timeout = speed.longest_silence(), .stop = stop};
  if (range.length < file.size) {
    request.headers.emplace_back("Range", fmt::format("bytes={}-{}", range.offset, range.end() - 1));
  }
  request.sink = [this, id_of = std::move(id_of), is_checked = false](const http::Response& head,
                                                                      std::string_view piece) mutable -> Result<> {
    if (!speed.keeps_up(piece.size(), Clock::now())) {
      return fail(Code::unavailable, "the connection that brought {} was too slow", file.remote_path);
    }
    if (std::exchange(is_checked, true)) return sink(head, piece);
    if (id_of && id_of(head) != file.id) {
      return fail(Code::conflict, "{} has changed since it was listed", file.remote_path).next_step("pull again");
    }
    if (!is_what_was_asked(head, *this)) {
      return fail(Code::unavailable, "the server sent another part of {} than was asked for", file.remote_path);
    }
    return sink(head, piece);
  };
  return request;
}

Result<std::unique_ptr<Source>> open_source(std::string_view uri, const StringMap& variables) {
  if (uri.starts_with(hub_scheme)) {
    HubModel model = TRY(parse_hub_uri(uri));
    return std::make_unique<Hub>(std::move(model), HubAccess::from(variables));
  }
  if (uri.starts_with(s3_scheme) || uri.starts_with(gcs_scheme)) {
    BucketUri bucket = TRY(BucketUri::parse(uri));
    if (uri.starts_with(s3_scheme)) return std::make_unique<S3Prefix>(std::move(bucket), variables);
    return std::make_unique<GcsPrefix>(std::move(bucket), variables);
  }
  if (uri.starts_with("http://") || uri.starts_with("https://")) return WebFile::open(uri, variables);
  if (uri.starts_with(folder_scheme)) return std::make_unique<LocalFolder>(uri.substr(folder_scheme.size()));
  return fail(Code::invalid, "\"{}\" is not a model's address", uri)
      .next_step("write hf://OWNER/MODEL[:REVISION][/PATH], s3:// or gs://BUCKET/PATH, an http(s) URL or file://PATH");
}

std::string without_secrets(const std::string& uri) {
  if (!uri.starts_with("http")) return uri;
  const size_t start = uri.find("//") + 2;
  std::string plain = uri.substr(0, uri.find('?'));
  const size_t at_sign = plain.rfind('@', plain.find('/', start));
  if (at_sign != std::string::npos) plain.erase(start, at_sign + 1 - start);
  // A query may also choose the file, so it still has to tell two URLs apart.
  return uri.contains('?') ? fmt::format("{}?{}", plain, sha256_hex(uri).substr(0, 8)) : plain;
}

std::string tag_for(std::string_view version) { return "tag-" + sha256_hex(version); }

bool matches_glob(const std::string& path, const std::string& glob) {
  return ::fnmatch(glob.c_str(), path.c_str(), FNM_EXTMATCH) == 0;
}

Result<std::vector<File>> select_files(std::vector<File> files, const std::string& location) {
  std::vector<File> chosen;
  for (File& file : files) {
    file.path = place_of(file.remote_path, location);
    if (!stays_inside(file.path)) {
      return fail(Code::invalid, "the file \"{}\" would lie outside the model's folder", file.remote_path);
    }
    file.path = fs::path(file.path).lexically_normal();
    // A folder that Davit filled may have been uploaded as it is.
    if (!file.path.empty() && file.path != record_name) chosen.push_back(file);
  }
  TRY(check_places(chosen));
  if (!chosen.empty()) return chosen;
  return fail(Code::not_found, "no file matches \"{}\"", location).next_step("{}", advise(files, location));
}

Result<BucketUri> BucketUri::parse(std::string_view uri) {
  auto [bucket, location] = cut(uri.substr(uri.find("://") + 3), '/');
  while (location.ends_with('/')) location.remove_suffix(1);
  if (matches_pattern(bucket, R"(^\w[-\w.]*$)")) return BucketUri{std::string(bucket), std::string(location)};
  return fail(Code::invalid, "\"{}\" names no bucket", uri).next_step("write {}://BUCKET/PATH", cut(uri, ':').first);
}

Result<Listing> BucketUri::list(const ListObjects& list_objects) const {
  Result<std::vector<File>> objects = list_location(location, list_objects);
  if (objects) {
    drop_folder_markers(*objects);
    objects = select_files(std::move(*objects), location);
  }
  if (!objects) return fail(objects.error()).within("the bucket " + bucket);
  const bool is_archive = objects->size() == 1 && is_archive_name(objects->front().path);
  return Listing{.files = std::move(*objects), .is_archive = is_archive};
}

}  // namespace davit::weights
