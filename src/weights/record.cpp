#include "weights/record.hpp"

#include "weights/blob_store.hpp"

namespace davit::weights {
namespace {

constexpr int format_version = 1;

std::optional<std::vector<File>> parse_files(const Json::array_t& entries) {
  std::vector<File> files;
  for (const Json& entry : entries) {
    File file{.path = text_at(entry, "path"),
              .remote_path = text_at_or(entry, "remotePath", text_at(entry, "path")),
              .size = static_cast<std::uint64_t>(integer_at(entry, "size")),
              .id = text_at(entry, "id"),
              .learned_hash = text_at(entry, "hash")};
    if (file.path.empty() || !stays_inside(file.path) || !is_file_id(file.id)) return std::nullopt;
    files.push_back(std::move(file));
  }
  return files;
}

Json format_files(const std::vector<File>& files) {
  Json entries;
  for (const File& file : files) {
    Json& entry = entries.emplace_back(Json{{"path", file.path}, {"size", file.size}, {"id", file.id}});
    if (file.remote_path != file.path) entry["remotePath"] = file.remote_path;
    set_unless_empty(entry, "hash", file.learned_hash);
  }
  return entries;
}

}  // namespace

std::optional<Record> parse_record(std::string_view text) {
  const Json stored = parse_json(text).value_or(Json());
  if (integer_at(stored, "format") != format_version) return std::nullopt;
  std::optional<std::vector<File>> files = parse_files(list_at(stored, "files"));
  std::optional<std::vector<File>> left_out = parse_files(list_at(stored, "leftOut"));
  if (!files || files->empty() || !left_out) return std::nullopt;
  return Record{text_at(stored, "uri"),
                {text_at(stored, "revision"), std::move(*files), flag_at(stored, "archive"), std::move(*left_out)}};
}

std::string format_record(const Record& record) {
  Json stored{{"format", format_version}, {"uri", record.uri}, {"revision", record.listing.revision}};
  if (record.listing.is_archive) stored["archive"] = true;
  set_unless_empty(stored, "files", format_files(record.listing.files));
  set_unless_empty(stored, "leftOut", format_files(record.listing.left_out));
  return to_text(stored, 0) + '\n';
}

std::optional<Record> read_record(const fs::path& path) { return parse_record(read_file(path).value_or("")); }

Result<> refuse_if_newer(const fs::path& record) {
  if (integer_at(parse_json(read_file(record).value_or("")).value_or(Json()), "format") <= format_version) return {};
  return fail(Code::invalid, "{} was written by a newer Davit", record.native()).next_step("upgrade this one");
}

Result<> write_record(const fs::path& path, const Record& record) {
  TRY(make_folders(path.parent_path()));
  return write_file(path, format_record(record));
}

std::optional<Record> read_if_whole(const fs::path& folder) {
  std::optional<Record> record = read_record(folder / record_name);
  const auto is_there = [&](const File& file) { return is_verified_copy(folder / file.path, file); };
  return record && std::ranges::all_of(record->listing.files, is_there) ? record : std::nullopt;
}

}  // namespace davit::weights
