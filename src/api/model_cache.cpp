#include "api/model_cache.hpp"

#include "base/digest.hpp"

namespace davit::api {
namespace {

std::string short_hash(std::string_view text) { return sha256_hex(text).substr(0, 16); }

std::uint64_t bytes_at(const Json& object, std::string_view path) {
  return static_cast<std::uint64_t>(std::clamp(as_quantity(at(object, path)).value_or(0), 0.0, 1e18));
}

std::string_view without_slash(std::string_view uri) {
  return uri.substr(0, uri.size() - (uri.ends_with('/') ? 1 : 0));
}

}  // namespace

bool ModelCache::is_private() const {
  const bool needs_no_grant = uri.starts_with("hf://") || uri.starts_with("s3://") || uri.starts_with("gs://");
  return !key.ns.empty() && (!account.empty() || has_storage || !needs_no_grant);
}

// The salt is a hash too, so that no URI can be chosen to give another namespace's name.
std::string ModelCache::copy_name() const {
  return is_private() ? fmt::format("{}-{}", short_hash(uri), short_hash(key.ns)) : short_hash(uri);
}

std::string ModelCache::model_subpath() const { return "models/" + short_hash(uri); }

std::string ModelCache::credentials_secret() const { return "davit-order-" + sha256_hex(key.text()).substr(0, 32); }

std::optional<std::string> ModelCache::relative_path_of(std::string_view other) const {
  const std::string_view own = without_slash(uri);
  other = without_slash(other);
  if (other == own) return "";
  if (!other.starts_with(own) || other[own.size()] != '/') return std::nullopt;
  return std::string(other.substr(own.size() + 1));
}

ModelCache read_cache(const Json& object) {
  return {.key = key_of(object),
          .uri = text_at(object, "spec.sourceModelUri"),
          .size = bytes_at(object, "spec.modelSize"),
          .groups = strings_at(object, "spec.nodeGroups"),
          .account = text_at(object, "spec.serviceAccountName"),
          .has_storage = !at(object, "spec.storage").empty(),
          .storage_key = text_at(object, "spec.storage.key"),
          .storage_parameters = at(object, "spec.storage.parameters"),
          .all_files = wants_all_files(object).value_or(false)};
}

Result<bool> wants_all_files(const Json& object) {
  const std::string& value = annotation_of(object, all_files_annotation);
  if (value.empty() || value == "true" || value == "false") return value == "true";
  return fail(Code::invalid, "{} holds \"{}\"", all_files_annotation, value).next_step(R"(write "true" or "false")");
}

ObjectKey cache_used_by(const std::string& ns, const StringMap& labels) {
  const std::string& cache_ns = value_of(labels, cache_namespace_label);
  return cache_ns.empty() || cache_ns == ns ? ObjectKey{cache_ns, value_of(labels, cache_label)} : ObjectKey();
}

LocalModelCache LocalModelCache::read(const Json& object) {
  const Result<bool> all_files = wants_all_files(object);
  LocalModelCache cache{.metadata = ObjectMeta::read(object),
                        .spec = read_cache(object),
                        .annotation_error = all_files ? "" : all_files.error().text(),
                        .status = {.available_copies = integer_at(object, "status.copies.available")},
                        .stored = RawObject::read(object)};
  constexpr std::string_view prefix = "Node";
  for (const auto& [node, state] : string_map_at(object, "status.nodeStatus")) {
    if (state.starts_with(prefix)) cache.status.copy_states[node] = state.substr(prefix.size());
  }
  return cache;
}

LocalModelNodeGroup LocalModelNodeGroup::read(const Json& object) {
  const Json& volume = at(object, "spec.persistentVolumeSpec");
  const fs::path root = fs::path(text_at_or(volume, "local.path", text_at(volume, "hostPath.path"))).lexically_normal();
  return {.metadata = ObjectMeta::read(object),
          .limit = bytes_at(object, "spec.storageLimit"),
          .root = root.has_filename() ? root : root.parent_path(),
          .storage_class = text_at(volume, "storageClassName"),
          .node_selector = at(volume, "nodeAffinity.required"),
          .volume_spec = volume,
          .claim_spec = at(object, "spec.persistentVolumeClaimSpec"),
          .status = at(object, "status")};
}

}  // namespace davit::api
