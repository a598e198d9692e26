// An object as the store keeps it. Its text takes a tenth of the memory of its parsed form, so only the few fields by
// which objects are selected and collected stay parsed.
#pragma once

#include <memory>

#include "base/object.hpp"

namespace davit::standalone {

class StoredObject {
 public:
  explicit StoredObject(const Json& object);

  // Its apiVersion, an Event's lastTimestamp, and of its metadata the names, times, labels, owners and finalizers.
  [[nodiscard]] const Json& head() const { return head_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] Json parse() const { return Json::parse(text_); }

 private:
  Json head_;
  std::string text_;
};

using Stored = std::shared_ptr<const StoredObject>;

}  // namespace davit::standalone
