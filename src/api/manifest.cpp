#include "api/manifest.hpp"

#include <unistd.h>

#include <algorithm>

#include "api/validation.hpp"
#include "base/files.hpp"
#include "base/yaml.hpp"

namespace davit::api {
namespace {

constexpr size_t max_reported = 200;

Problem explain_unknown_kind(const Json& object) {
  const std::string& name = text_at(object, "kind");
  if (!object.is_object()) return {"", "expected an object with apiVersion, kind and metadata; is this a manifest?"};
  if (name.empty()) return {"", "missing field \"kind\"; add it, such as kind: InferenceEndpointConfig"};
  Strings names;
  for (const Kind& kind : all_kinds()) {
    if (kind.name == name) {
      return {"apiVersion",
              fmt::format("{} has no version \"{}\"; use {}", name, text_at(object, "apiVersion"), kind.api_version())};
    }
    if (std::ranges::count(names, kind.name) == 0) names.push_back(kind.name);
  }
  const std::string guess = did_you_mean(name, names);
  return {"kind",
          fmt::format("unknown kind \"{}\"; {}", name, guess.empty() ? "Davit knows " + join(names, ", ") : guess)};
}

void drop_server_fields(Json& object) {
  object.erase("status");
  if (!at(object, "metadata").is_object()) return;
  for (const char* field : {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}) {
    object["metadata"].erase(field);
  }
}

class Reader {
 public:
  explicit Reader(std::string_view file_name) : file_name_(file_name) {}

  void read(const yaml::Document& document, const Json& value, const std::string& path) {
    if (text_at(value, "kind").ends_with("List") && at(value, "items").is_array()) {
      size_t index = 0;
      for (const Json& item : value["items"]) {
        read(document, item, fmt::format("{}[{}]", member_path(path, "items"), index++));
      }
      return;
    }
    if (++objects_ == max_objects_in_file + 1) {
      report(document, path, {"", fmt::format("a file may hold {} objects; split it", max_objects_in_file)});
    }
    if (objects_ > max_objects_in_file) return;
    const Kind* kind = find_kind(text_at(value, "apiVersion"), text_at(value, "kind"));
    if (kind == nullptr) return report(document, path, explain_unknown_kind(value));

    Json object = value;
    drop_server_fields(object);
    Json defaulted = object;
    apply_defaults(kind->schema, defaulted);
    for (const Problem& problem : validate(*kind, defaulted)) report(document, path, problem);
    manifests_.push_back({kind, std::move(object), locate(document.position_of(path))});
  }

  Result<std::vector<Manifest>> finish() && {
    if (errors_.empty()) return std::move(manifests_);
    std::ranges::stable_sort(errors_, {}, &Located::first);
    Strings lines;
    for (const auto& [position, text] : errors_) lines.push_back(fmt::format("{}: {}", locate(position), text));
    if (lines.size() > max_reported) {
      lines[max_reported] = fmt::format("{}: and {} more", file_name_, lines.size() - max_reported);
      lines.resize(max_reported + 1);
    }
    return fail(Code::invalid, "{}", join(lines, "\n"));
  }

 private:
  using Located = std::pair<yaml::Position, std::string>;

  [[nodiscard]] std::string locate(yaml::Position position) const {
    return fmt::format("{}:{}:{}", file_name_, position.line, position.column);
  }

  void report(const yaml::Document& document, std::string path, const Problem& problem) {
    if (!problem.path.empty()) path = member_path(path, problem.path);
    if (!problem.unknown_field.empty()) path = member_path(path, problem.unknown_field);
    errors_.emplace_back(document.position_of(path), problem.text());
  }

  std::string_view file_name_;
  size_t objects_ = 0;
  std::vector<Manifest> manifests_;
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

Result<std::vector<Manifest>> read_one(const std::string& file) {
  if (file == "-") return parse_manifests(TRY(read_all(STDIN_FILENO, max_manifest_bytes, "standard input")), "<stdin>");
  return parse_manifests(TRY(read_file(file, max_manifest_bytes)), file);
}

}  // namespace

Result<std::vector<Manifest>> parse_manifests(std::string_view text, std::string_view file_name) {
  const std::vector<yaml::Document> documents = TRY(yaml::parse(text, file_name));
  Reader reader(file_name);
  for (const yaml::Document& document : documents) reader.read(document, document.value, "");
  return std::move(reader).finish();
}

Result<std::vector<Manifest>> read_manifests(const Strings& paths) {
  std::vector<Manifest> manifests;
  Strings errors;
  for (const std::string& path : paths) {
    for (const std::string& file : files_at(path)) {
      auto read = read_one(file);
      if (read) {
        std::ranges::move(*read, std::back_inserter(manifests));
      } else {
        errors.push_back(read.error().text());
      }
    }
  }
  if (!errors.empty()) return fail(Code::invalid, "{}", join(errors, "\n"));
  if (manifests.empty()) {
    return fail(Code::invalid, "there are no objects in {}", join(paths, ", ")).next_step("check the path given to -f");
  }
  return manifests;
}

}  // namespace davit::api
