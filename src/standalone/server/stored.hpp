// An object as the store keeps it. Its text takes a tenth of the memory of its parsed form, so only what is asked of
// every object in turn, to select or collect it, is kept beside that.
#pragma once

#include <memory>

#include "base/object.hpp"

namespace davit::standalone {

struct StoredObject {
  explicit StoredObject(const Json& object);

  [[nodiscard]] Json parse() const { return Json::parse(text); }

  std::string text;
  ObjectKey key;
  std::string api_version;
  std::string uid;
  // Null if it has none.
  Json labels;
  Strings owner_uids;
  Strings finalizers;
  bool is_deleting = false;
  // When an Event last happened.
  WallTime seen_at;
};

using Stored = std::shared_ptr<const StoredObject>;

}  // namespace davit::standalone
