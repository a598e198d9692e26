#include "controllers/children.hpp"

#include "base/digest.hpp"

namespace davit::controllers {
namespace {

constexpr std::string_view applied_annotation = "davit.dev/applied";

std::string hash_of(const Json& value) { return sha256_hex(to_text(value)).substr(0, 16); }

// The replica count is another writer's, so it is no part of what is compared.
std::string hash_without_replicas(Json spec) {
  if (spec.is_object()) spec.erase("replicas");
  return hash_of(spec);
}

std::string hash_of_wanted(const Json& wanted) {
  return hash_of({at(wanted, "metadata"), hash_without_replicas(at(wanted, "spec"))});
}

void reduce(Json& child) {
  child["spec"] = {{"replicas", at(child, "spec.replicas")}, {"hash", hash_without_replicas(at(child, "spec"))}};
}

kube::Object reduced(Json child) {
  reduce(child);
  return std::make_shared<const Json>(std::move(child));
}

}  // namespace

Children::Children(const kube::Client& client, kube::Resource resource, kube::Query query,
                   std::function<void(const api::ObjectMeta&)> on_change)
    : client_(client),
      resource_(std::move(resource)),
      cache_(client, resource_,
             {.query = std::move(query),
              .on_change =
                  [this, notify = std::move(on_change)](const Json& child) {
                    if (!cache_.get(key_of(child))) {
                      const std::scoped_lock lock(mutex_);
                      accepted_specs_.erase(key_of(child));
                    }
                    notify(api::ObjectMeta::read(child));
                  },
              .trim = reduce,
              .is_packed = true}) {}

Result<kube::Object> Children::find(const ObjectKey& key, const api::ObjectMeta& owner) const {
  kube::Object child = cache_.get(key);
  if (!child) {
    Result<Json> stored = client_.get(resource_, key);
    if (failed_with(stored, Code::not_found)) return nullptr;
    child = reduced(TRY(std::move(stored)));
  }
  const Json& controller = controller_of(*child);
  if (text_at(controller, "uid") == owner.uid || !resource_.namespaced) return child;
  if (text_at(controller, "kind") == owner.kind && text_at(controller, "name") == owner.key.name) {
    return fail(Code::conflict, "the {} of an earlier object of this name is still being removed", resource_.kind);
  }
  const std::string whose = text_at(controller, "kind") == owner.kind
                                ? fmt::format("belongs to the {} {}", owner.kind, text_at(controller, "name"))
                                : "is not Davit's";
  return fail(Code::already_exists, "metadata.name: a {} called {} exists already, and {}", resource_.kind, key.name,
              whose)
      .next_step("remove it, or choose another name");
}

bool Children::is_current(const Json& wanted, const kube::Object& live) {
  if (!live || annotation_of(*live, applied_annotation) != hash_of_wanted(wanted)) return false;
  const std::string& spec = text_at(*live, "spec.hash");
  const std::scoped_lock lock(mutex_);
  return accepted_specs_.try_emplace(key_of(*live), spec).first->second == spec;
}

Result<kube::Object> Children::write(Json wanted, const kube::Object& live) {
  const std::string hash = hash_of_wanted(wanted);
  wanted["metadata"]["annotations"][applied_annotation] = hash;
  if (live) wanted["metadata"]["resourceVersion"] = version_of(*live);
  kube::Object written = reduced(TRY(client_.apply(resource_, wanted, field_manager)));
  const std::scoped_lock lock(mutex_);
  accepted_specs_[key_of(*written)] = text_at(*written, "spec.hash");
  return written;
}

Result<> Children::ensure(const Json& wanted, const api::ObjectMeta& owner) {
  const kube::Object live = TRY(find(key_of(wanted), owner));
  if (!is_current(wanted, live)) TRY(write(wanted, live));
  return {};
}

Result<> Children::remove(const ObjectKey& key, const api::ObjectMeta& owner) const {
  const kube::Object child = cache_.get(key);
  if (!child || text_at(controller_of(*child), "uid") != owner.uid) return {};
  return kube::ignore_missing(client_.remove(resource_, key, {.uid = uid_of(*child)}));
}

Json child_of(const api::ObjectMeta& owner, const kube::Resource& resource, const ObjectKey& child,
              const Json& content) {
  Json made = resource.stub(child);
  made.update(content, true);
  made["metadata"]["ownerReferences"] = Json::array({api::reference_to(owner)});
  made["metadata"]["ownerReferences"][0].erase("blockOwnerDeletion");
  return made;
}

Result<> ensure_child(const kube::Client& client, const kube::Resource& resource, const ObjectKey& child,
                      const api::ObjectMeta& owner, const Json& content) {
  const Result<Json> live = client.get(resource, child);
  const bool exists = !failed_with(live, Code::not_found);
  const bool is_own = exists && text_at(controller_of(TRY(live)), "uid") == owner.uid;
  if (content.is_null()) return is_own ? kube::ignore_missing(client.remove(resource, child)) : Result<>();
  if (exists && !is_own) {
    return fail(Code::already_exists, "a {} called {} exists already, and is not this {}'s", resource.kind, child.name,
                owner.kind)
        .next_step("remove it, or choose another name");
  }
  TRY(client.apply(resource, child_of(owner, resource, child, content), field_manager));
  return {};
}

}  // namespace davit::controllers
