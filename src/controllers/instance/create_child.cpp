#include "controllers/instance/create_child.hpp"

#include "api/object_meta.hpp"

namespace davit::controllers::instance {

Result<Json> create_child(const kube::Client& client, const kube::Resource& resource, const Json& wanted) {
  Result<Json> made = client.create(resource, wanted);
  if (!failed_with(made, Code::already_exists)) return made;
  Json live = TRY(client.get(resource, key_of(wanted)));
  const api::OwnerReference owner = api::ObjectMeta::read(live).controller;
  if (owner.uid == api::ObjectMeta::read(wanted).controller.uid) return live;
  if (owner.kind == kube::instances.kind) {
    return fail(Code::conflict, "the {} of an earlier Instance is still being removed", resource.kind);
  }
  return fail(Code::already_exists, "metadata.name: a {} called {} exists already", resource.kind, name_of(wanted))
      .next_step("remove it, or choose another name");
}

}  // namespace davit::controllers::instance
