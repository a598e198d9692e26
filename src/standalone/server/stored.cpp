#include "standalone/server/stored.hpp"

namespace davit::standalone {

StoredObject::StoredObject(const Json& object)
    : head_{{"apiVersion", at(object, "apiVersion")}}, text_(to_text(object)) {
  text_.shrink_to_fit();
  const Json& metadata = at(object, "metadata");
  for (const char* field :
       {"name", "namespace", "uid", "deletionTimestamp", "labels", "finalizers", "ownerReferences"}) {
    set_unless_empty(head_["metadata"], field, member(metadata, field));
  }
  if (text_at(object, "kind") != "Event") return;
  head_["lastTimestamp"] = text_at_or(object, "lastTimestamp", text_at(metadata, "creationTimestamp"));
}

}  // namespace davit::standalone
