// What each namespace may do with Davit's own credentials and network reach. Nothing is granted unless it is listed.
#pragma once

#include "base/files.hpp"
#include "base/json.hpp"

namespace davit::api {

class Grants {
 public:
  static Grants all() { return Grants(nullptr); }
  Grants() = default;
  // A YAML map from a namespace, or "*", to lists of glob patterns by subject.
  static Result<Grants> load(const fs::path& path);

  // `subject` is one of the lists, such as "fileSystems". A refusal names the entry to add.
  [[nodiscard]] Result<> check(const std::string& ns, std::string_view subject, const std::string& name) const;

 private:
  explicit Grants(Json granted) : granted_(std::move(granted)) {}

  // Null grants everything.
  Json granted_ = Json::object();
};

}  // namespace davit::api
