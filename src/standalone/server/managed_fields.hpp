// Who set each field of an object: its managedFields. This is what lets an apply remove the fields that its manifest
// no longer has, leave other writers' alone, and report a conflict over one.
#pragma once

#include <set>

#include "base/clock.hpp"
#include "base/json.hpp"

namespace davit::standalone {

struct FieldManager {
  std::string manager;
  bool applies = false;
  std::string subresource;

  bool operator==(const FieldManager&) const = default;
};

class ManagedFields {
 public:
  // Steps as managedFields writes them: "f:spec", "k:{\"name\":\"a\"}".
  using Path = Strings;

  // `live` is null for an object that is being created.
  ManagedFields(const Json& schema, const Json& live);

  // The object with `wanted` applied to it. Without `force`, changing another's field is a Code::conflict.
  Result<Json> apply(const FieldManager& writer, const Json& wanted, bool force);
  // Gives `writer` every field in which `updated` differs from the live object.
  void update(const FieldManager& writer, const Json& updated);
  // Sets managedFields, without what `object` no longer has.
  void write(Json& object, WallTime now) const;

 private:
  struct Entry {
    FieldManager writer;
    std::set<Path> fields;
    // As it was stored; null if it is new.
    Json stored;
    bool changed_values = false;
  };

  Entry& entry_of(const FieldManager& writer);
  [[nodiscard]] std::set<Path> changed_by(const Json& object) const;
  [[nodiscard]] Result<> check_conflicts(const FieldManager& writer, const std::set<Path>& changed) const;
  [[nodiscard]] bool is_owned(const Path& prefix) const;

  const Json& schema_;
  const Json& live_;
  std::vector<Entry> entries_;
};

}  // namespace davit::standalone
