#include "api/raw_object.hpp"

namespace davit::api {

RawObject RawObject::read(const Json& object) {
  Json rest = members_at(object);
  rest.erase("status");
  RawObject stored;
  stored.status_ = at(object, "status");
  stored.rest_ = to_text(rest);
  return stored;
}

Json RawObject::with_status(Json status) const {
  Json object = Json::parse(rest_);
  object["status"] = std::move(status);
  return object;
}

}  // namespace davit::api
