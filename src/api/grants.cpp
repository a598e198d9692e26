#include "api/grants.hpp"

#include <fnmatch.h>

#include "api/schema.hpp"
#include "base/encoding.hpp"
#include "base/yaml.hpp"

namespace davit::api {
namespace {

Json schema() {
  Json subjects;
  for (const char* subject : {"buckets", "cacheCredentials", "certificates", "cloudWatch", "domains", "fileSystems",
                              "priorities", "sourceUrls", "triggerAddresses", "zones"}) {
    subjects[subject] = {{"type", "array"}, {"items", {{"type", "string"}}}};
  }
  return {{"type", "object"}, {"additionalProperties", {{"type", "object"}, {"properties", subjects}}}};
}

std::string authority_of(const std::string& url) {
  const size_t start = url.find("://") + 3;
  return url.substr(start, url.find('/', start) - start);
}

// In a URL, a star in the host matches only the host, and no part of the path may lead back out of a granted folder.
bool covers(const std::string& pattern, const std::string& name) {
  const auto matches = [](const std::string& glob, const std::string& text) {
    return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
  };
  if (!matches(pattern, name)) return false;
  if (!pattern.contains("://")) return true;
  const std::string authority = authority_of(name);
  return matches(authority_of(pattern), authority) && authority.find_first_of("@?#\\") == std::string::npos &&
         stays_inside(percent_decode(name));
}

}  // namespace

Result<Grants> Grants::load(const fs::path& path) {
  const std::vector<yaml::Document> documents = TRY(yaml::parse(TRY(read_file(path)), path.native()));
  if (documents.empty()) return Grants();
  if (documents.size() > 1) {
    return fail(Code::invalid, "{} holds several documents", path.native()).next_step("join them into one");
  }
  Problems problems;
  api::check(schema(), documents.front().value, "", problems);
  if (problems.empty()) return Grants(documents.front().value);
  const yaml::Position where = documents.front().position_of(problems.front().path);
  return fail(Code::invalid, "{}:{}:{}: {}", path.native(), where.line, where.column, problems.front().text());
}

Result<> Grants::check(const std::string& ns, std::string_view subject, const std::string& name) const {
  if (granted_.is_null()) return {};
  for (const std::string_view holder : {std::string_view(ns), std::string_view("*")}) {
    for (const std::string& pattern : strings_at(member(granted_, holder), subject)) {
      if (covers(pattern, name)) return {};
    }
  }
  return fail(Code::denied, "the namespace {} has no grant for {}", ns, name)
      .next_step("an administrator can add it to grants.{}.{}", ns, subject);
}

}  // namespace davit::api
