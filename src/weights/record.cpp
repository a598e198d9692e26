#include "weights/record.hpp"

#include "base/pattern.hpp"

namespace davit::weights {
namespace {

constexpr int format_version = 1;

}  // namespace

std::optional<Record> read_record(const fs::path& path) {
  const Json stored = parse_json(read_file(path).value_or("")).value_or(Json());
  if (integer_at(stored, "format") != format_version) return std::nullopt;
  Record record{.uri = text_at(stored, "uri"), .listing = {.revision = text_at(stored, "revision")}};
  for (const Json& entry : list_at(stored, "files")) {
    File file{.path = text_at(entry, "path"),
              .remote_path = text_at(entry, "remotePath"),
              .size = static_cast<std::uint64_t>(integer_at(entry, "size")),
              .id = text_at(entry, "id")};
    if (!stays_inside(file.path) || !matches_pattern(file.id, R"(^\w+-\w+$)")) return std::nullopt;
    record.listing.files.push_back(std::move(file));
  }
  return record;
}

Result<> write_record(const fs::path& path, const Record& record) {
  Json stored{{"format", format_version}, {"uri", record.uri}, {"revision", record.listing.revision}};
  for (const File& file : record.listing.files) {
    stored["files"].push_back(
        {{"path", file.path}, {"remotePath", file.remote_path}, {"size", file.size}, {"id", file.id}});
  }
  TRY(make_folders(path.parent_path()));
  return write_file(path, to_text(stored, 1) + '\n');
}

}  // namespace davit::weights
