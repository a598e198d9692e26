#include "api/manifest.hpp"

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "api/foreign_kinds.hpp"
#include "api/validation.hpp"
#include "base/files.hpp"
#include "base/yaml.hpp"

namespace davit::api {
namespace {

constexpr size_t max_reported = 200;

std::string locate(std::string_view file_name, yaml::Position position) {
  return fmt::format("{}:{}:{}", file_name, position.line, position.column);
}

void drop_server_fields(Json& object) {
  object.erase("status");
  if (!at(object, "metadata").is_object()) return;
  for (const char* field : {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}) {
    object["metadata"].erase(field);
  }
}

// A message that begins with a number, or ends by quoting it, must have it as it was typed: 1.10 is not "1.1".
void respell(std::string& message, const std::string& typed) {
  if (typed.empty()) return;
  const std::string number = to_text(yaml::resolve_scalar(typed));
  if (message.starts_with(number + ' ')) message.replace(0, number.size(), typed);
  if (message.ends_with(fmt::format("\"{}\"", number))) message.replace(message.rfind(number), number.size(), typed);
}

class Reader {
 public:
  explicit Reader(std::string_view file_name) : file_name_(file_name) {}

  void read(const std::shared_ptr<const yaml::Document>& shared, const Json& value, const std::string& path) {
    const yaml::Document& document = *shared;
    if (text_at(value, "kind").ends_with("List") && at(value, "items").is_array()) {
      size_t index = 0;
      for (const Json& item : value["items"]) {
        read(shared, item, fmt::format("{}[{}]", member_path(path, "items"), index++));
      }
      return;
    }
    if (++objects_ == max_objects_in_file + 1) {
      report(document, path, {"", fmt::format("a file may hold {} objects; split it", max_objects_in_file)});
    }
    if (objects_ > max_objects_in_file) return;
    const Kind* kind = find_kind(text_at(value, "apiVersion"), text_at(value, "kind"));
    if (kind == nullptr) return skip_or_report(document, value, path);

    Json object = value;
    drop_server_fields(object);
    Json defaulted = object;
    apply_defaults(kind->schema, defaulted);
    for (const Problem& problem : validate(*kind, defaulted)) report(document, path, problem);
    auto origin_of = [shared, path, file = std::string(file_name_)](std::string_view field) {
      return locate(file, shared->position_of(path.empty() ? std::string(field) : fmt::format("{}.{}", path, field)));
    };
    manifests_.objects.push_back(
        {kind, std::move(object), locate(file_name_, document.position_of(path)), std::move(origin_of)});
  }

  Result<Manifests> finish() && {
    if (errors_.empty()) return std::move(manifests_);
    std::ranges::stable_sort(errors_, {}, &Located::first);
    Strings lines;
    for (const auto& [position, text] : errors_) {
      lines.push_back(fmt::format("{}: {}", locate(file_name_, position), text));
    }
    if (lines.size() > max_reported) {
      lines[max_reported] = fmt::format("{}: and {} more", file_name_, lines.size() - max_reported);
      lines.resize(max_reported + 1);
    }
    return fail(Code::invalid, "{}", join(lines, "\n"));
  }

 private:
  using Located = std::pair<yaml::Position, std::string>;

  void skip_or_report(const yaml::Document& document, const Json& value, const std::string& path) {
    if (const std::optional<Problem> mistake = find_mistake_in_kind(value)) return report(document, path, *mistake);
    manifests_.skipped.push_back(
        fmt::format("{}: note: skipped the {} \"{}\" of {}, a kind that Davit does not act on",
                    locate(file_name_, document.position_of(path)), shorten(text_at(value, "kind"), 80),
                    shorten(text_at(value, "metadata.name"), 80), shorten(text_at(value, "apiVersion"), 80)));
  }

  void report(const yaml::Document& document, std::string path, const Problem& problem) {
    if (!problem.path.empty()) path = member_path(path, problem.path);
    if (!problem.unknown_field.empty()) path = member_path(path, problem.unknown_field);
    Problem shown = problem;
    respell(shown.message, value_of(document.spellings, document.source_of(path)));
    errors_.emplace_back(document.position_of(path), shown.text());
  }

  std::string_view file_name_;
  size_t objects_ = 0;
  Manifests manifests_;
  std::vector<Located> errors_;
};

Strings files_at(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  Strings files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string extension = lowercase(entry.path().extension().string());
    if (entry.path().filename().string().starts_with('.') || entry.is_directory(error)) continue;
    if (extension == ".yaml" || extension == ".yml" || extension == ".json") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Result<Manifests> read_one(const std::string& file) {
  if (file == "-") return parse_manifests(TRY(read_all(STDIN_FILENO, max_manifest_bytes, "standard input")), "<stdin>");
  return parse_manifests(TRY(read_file(file, max_manifest_bytes)), file);
}

}  // namespace

Result<Manifests> parse_manifests(std::string_view text, std::string_view file_name) {
  std::vector<yaml::Document> documents = TRY(yaml::parse(text, file_name));
  Reader reader(file_name);
  for (yaml::Document& document : documents) {
    const auto shared = std::make_shared<const yaml::Document>(std::move(document));
    reader.read(shared, shared->value, "");
  }
  return std::move(reader).finish();
}

Result<Manifests> read_manifests(const Strings& paths) {
  Manifests manifests;
  Strings errors;
  for (const std::string& path : paths) {
    for (const std::string& file : files_at(path)) {
      auto read = read_one(file);
      if (read) {
        std::ranges::move(read->objects, std::back_inserter(manifests.objects));
        std::ranges::move(read->skipped, std::back_inserter(manifests.skipped));
      } else {
        errors.push_back(read.error().text());
      }
    }
  }
  if (!errors.empty()) return fail(Code::invalid, "{}", join(errors, "\n"));
  if (manifests.objects.empty() && manifests.skipped.empty()) {
    return fail(Code::invalid, "there are no objects in {}", join(paths, ", ")).next_step("check the path given to -f");
  }
  return manifests;
}

}  // namespace davit::api
