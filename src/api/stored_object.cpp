#include "api/stored_object.hpp"

namespace davit::api {

StoredObject StoredObject::read(const Json& object) {
  Json rest = members_at(object);
  rest.erase("status");
  StoredObject stored;
  stored.status_ = at(object, "status");
  stored.rest_ = to_text(rest);
  return stored;
}

Json StoredObject::with_status(Json status) const {
  Json object = Json::parse(rest_);
  object["status"] = std::move(status);
  return object;
}

}  // namespace davit::api
