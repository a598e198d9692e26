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

bool is_met(const Json& requirement, const Json& value) {
  const std::string& operation = text_at(requirement, "operator");
  const Strings values = strings_at(requirement, "values");
  if (operation == "Exists" || operation == "DoesNotExist") return value.is_string() == (operation == "Exists");
  if (operation == "In" || operation == "NotIn") {
    return (value.is_string() && std::ranges::count(values, text_at(value)) > 0) == (operation == "In");
  }
  const auto actual = parse_number<std::int64_t>(text_at(value));
  const auto bound = parse_number<std::int64_t>(values.size() == 1 ? values.front() : "");
  return actual && bound && ((operation == "Gt" && *actual > *bound) || (operation == "Lt" && *actual < *bound));
}

}  // namespace

bool ModelCache::is_private() const {
  const bool needs_no_grant = uri.starts_with("hf://") || uri.starts_with("s3://") || uri.starts_with("gs://");
  return !key.ns.empty() && (!account.empty() || !storage.empty() || !needs_no_grant);
}

// The salt is a hash too, so that no URI can be chosen to give another namespace's name.
std::string ModelCache::copy_name() const {
  return is_private() ? fmt::format("{}-{}", short_hash(uri), short_hash(key.ns)) : short_hash(uri);
}

std::string ModelCache::place() const { return "models/" + short_hash(uri); }

std::string ModelCache::credentials_secret() const { return "davit-order-" + sha256_hex(key.text()).substr(0, 32); }

std::optional<std::string> ModelCache::rest_of(std::string_view other) const {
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
          .storage = at(object, "spec.storage"),
          .all_files = wants_all_files(object).value_or(false)};
}

Result<bool> wants_all_files(const Json& object) {
  const std::string& value = annotation_of(object, all_files_annotation);
  if (value.empty() || value == "true" || value == "false") return value == "true";
  return fail(Code::invalid, "{} holds \"{}\"", all_files_annotation, value).next_step(R"(write "true" or "false")");
}

ObjectKey cache_used_by(const Json& object) {
  const std::string& ns = label_of(object, cache_namespace_label);
  return ns.empty() || ns == namespace_of(object) ? ObjectKey{ns, label_of(object, cache_label)} : ObjectKey();
}

NodeGroup read_node_group(const Json& object) {
  const Json& volume = at(object, "spec.persistentVolumeSpec");
  const fs::path root = fs::path(text_at_or(volume, "local.path", text_at(volume, "hostPath.path"))).lexically_normal();
  return {.name = name_of(object),
          .limit = bytes_at(object, "spec.storageLimit"),
          .root = root.has_filename() ? root : root.parent_path(),
          .node_selector = at(volume, "nodeAffinity.required")};
}

bool selects_node(const Json& selector, const Json& node) {
  return std::ranges::any_of(list_at(selector, "nodeSelectorTerms"), [&](const Json& term) {
    const Json::array_t& labels = list_at(term, "matchExpressions");
    const Json::array_t& fields = list_at(term, "matchFields");
    const auto has_label = [&](const Json& each) {
      return is_met(each, member(at(node, "metadata.labels"), text_at(each, "key")));
    };
    const auto has_field = [&](const Json& each) { return is_met(each, at(node, text_at(each, "key"))); };
    return (!labels.empty() || !fields.empty()) && std::ranges::all_of(labels, has_label) &&
           std::ranges::all_of(fields, has_field);
  });
}

}  // namespace davit::api
