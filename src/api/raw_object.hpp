// What a typed view keeps of its object in order to write the status, which the API takes only as part of the whole.
#pragma once

#include "base/json.hpp"

namespace davit::api {

class RawObject {
 public:
  static RawObject read(const Json& object);

  // To compare with the status that is wanted. Null if it has none.
  [[nodiscard]] const Json& status() const { return status_; }
  // The body of a write to the status subresource.
  [[nodiscard]] Json with_status(Json status) const;

 private:
  Json status_;
  // All else, as text, which takes a tenth of the memory.
  std::string rest_ = "{}";
};

}  // namespace davit::api
