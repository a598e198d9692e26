#include "controllers/grants.hpp"

#include <fnmatch.h>

#include "api/schema.hpp"
#include "base/yaml.hpp"

namespace davit::controllers {
namespace {

Json schema() {
  Json subjects;
  for (const char* subject : {"buckets", "certificates", "cloudWatch", "domains", "fileSystems", "priorities",
                              "sourceUrls", "triggerAddresses", "zones"}) {
    subjects[subject] = {{"type", "array"}, {"items", {{"type", "string"}}}};
  }
  return {{"type", "object"}, {"additionalProperties", {{"type", "object"}, {"properties", subjects}}}};
}

}  // namespace

Result<Grants> Grants::load(const fs::path& path) {
  const std::vector<yaml::Document> documents = TRY(yaml::parse(TRY(read_file(path)), path.native()));
  if (documents.empty()) return Grants();
  if (documents.size() > 1) {
    return fail(Code::invalid, "{} holds several documents", path.native()).next_step("join them into one");
  }
  api::Problems problems;
  api::check(schema(), documents.front().value, "", problems);
  if (problems.empty()) return Grants(documents.front().value);
  const yaml::Position where = documents.front().position_of(problems.front().path);
  return fail(Code::invalid, "{}:{}:{}: {}", path.native(), where.line, where.column, problems.front().text());
}

Result<> Grants::check(const std::string& space, std::string_view subject, const std::string& name) const {
  if (granted_.is_null()) return {};
  for (const std::string_view holder : {std::string_view(space), std::string_view("*")}) {
    for (const std::string& pattern : strings_at(member(granted_, holder), subject)) {
      if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return {};
    }
  }
  return fail(Code::denied, "the namespace {} has no grant for {}", space, name)
      .next_step("an administrator can add it to grants.{}.{}", space, subject);
}

}  // namespace davit::controllers
