#include "standalone/server/stored.hpp"

namespace davit::standalone {

StoredObject::StoredObject(const Json& object)
    : text(to_text(object)),
      key(key_of(object)),
      api_version(text_at(object, "apiVersion")),
      uid(uid_of(object)),
      labels(at(object, "metadata.labels")),
      finalizers(strings_at(object, "metadata.finalizers")),
      is_deleting(davit::is_deleting(object)),
      seen_at(parse_time(text_at_or(object, "lastTimestamp", text_at(object, "metadata.creationTimestamp")))
                  .value_or(WallTime())) {
  text.shrink_to_fit();
  for (const Json& owner : list_at(object, "metadata.ownerReferences")) owner_uids.push_back(text_at(owner, "uid"));
}

}  // namespace davit::standalone
