#include "controllers/cache/catalogue.hpp"

#include "api/validation.hpp"
#include "weights/choice.hpp"
#include "weights/record.hpp"

namespace davit::controllers::cache {
namespace {

void trim_node(Json& node) {
  const Json ready{{"type", "Ready"}, {"status", text_at(condition_of(node, "Ready"), "status")}};
  node["status"] = {{"conditions", Json::array({ready})}};
  node.erase("spec");
  node["metadata"].erase("annotations");
}

// Only a listing that has left something out is of interest.
void trim_listing(Json& config_map) {
  const std::optional<weights::Record> record = weights::parse_record(text_at(config_map, "data.listing"));
  if (!record || record->listing.left_out.empty()) config_map.erase("data");
}

weights::Listing listing_of(const kube::Cache& listings, const api::ModelCache& cache) {
  const std::vector<kube::Object> config_map = listings.find(cache.copy_name());
  const std::string text = config_map.empty() ? "" : text_at(*config_map.front(), "data.listing");
  return weights::parse_record(text).value_or(weights::Record()).listing;
}

// Whether a pull of `rest` from the source would bring a file that the cache does not have.
bool lacks_any(const weights::Listing& cached, const std::string& rest, const weights::Needs& needs) {
  if (cached.left_out.empty()) return false;
  weights::Listing wanted = cached.whole();
  for (weights::File& file : wanted.files) file.remote_path = file.path;
  wanted.files = weights::select_files(wanted.files, rest).value_or(std::vector<weights::File>());
  if (weights::is_plain_path(rest)) wanted = weights::choose_weights(wanted, needs);
  std::set<std::string> absent;
  for (const weights::File& file : cached.left_out) absent.insert(file.path);
  return std::ranges::any_of(wanted.files,
                             [&](const weights::File& file) { return absent.contains(file.remote_path); });
}

}  // namespace

Json Match::marks(const std::string& claim_name) const {
  Json metadata{{"labels", {{api::cache_label, cache.key.name}}},
                {"annotations", {{api::cache_uri_annotation, cache.uri}, {api::cache_claim_annotation, claim_name}}}};
  set_unless_empty(metadata["labels"], std::string(api::cache_namespace_label), cache.key.ns);
  return metadata;
}

Json Match::volume(const std::string& name, const fs::path& local_root) const {
  if (local_root.empty()) {
    return {{"name", name}, {"persistentVolumeClaim", {{"claimName", endpoint_claim()}, {"readOnly", true}}}};
  }
  return {
      {"name", name},
      {"hostPath", {{"path", api::volume_of(local_root, cache.copy_name()).native()}, {"type", "DirectoryOrCreate"}}}};
}

Catalogue::Catalogue(const kube::Client& client, bool has_nodes, const std::string& agent_namespace)
    : caches_(client, kube::model_cache_kinds, {.on_change = std::bind_front(&Catalogue::notify, this)}),
      groups_(client, kube::node_groups, {.on_change = std::bind_front(&Catalogue::notify, this)}),
      listings_(client, kube::config_maps,
                {.query = {agent_namespace, std::string(api::copy_label)},
                 .on_change = std::bind_front(&Catalogue::notify, this),
                 .index = [](const Json& config_map) { return Strings{label_of(config_map, api::copy_label)}; },
                 .trim = trim_listing}),
      nodes_(client, kube::only_if(has_nodes, {kube::nodes}),
             {.on_change = std::bind_front(&Catalogue::notify, this), .trim = trim_node}) {}

Catalogue::Subscription Catalogue::subscribe(std::function<void(const Json&)> on_change) {
  const std::scoped_lock lock(mutex_);
  return {nullptr, [this, entry = subscribers_.insert(subscribers_.end(), std::move(on_change))](void* /*nothing*/) {
            const std::scoped_lock leaving(mutex_);
            subscribers_.erase(entry);
          }};
}

void Catalogue::notify(const Json& object) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& subscriber : subscribers_) subscriber(object);
}

std::vector<const kube::Cache*> Catalogue::watches() const {
  std::vector<const kube::Cache*> all = caches_.caches();
  all.insert(all.end(), {&groups_, &listings_});
  std::ranges::copy(nodes_.caches(), std::back_inserter(all));
  return all;
}

std::string Catalogue::describe_left_out(const api::ModelCache& cache) const {
  return weights::describe_left_out(listing_of(listings_, cache));
}

std::vector<kube::Object> Catalogue::nodes() const {
  if (!nodes_.caches().empty()) return nodes_.caches().front()->all();
  Json machine = kube::nodes.stub({.name = std::string(api::local_node)});
  machine["status"]["conditions"].push_back({{"type", "Ready"}, {"status", "True"}});
  return {std::make_shared<const Json>(std::move(machine))};
}

std::vector<kube::Object> Catalogue::members_of(const Json& group) const {
  std::vector<kube::Object> members = nodes();
  if (nodes_.caches().empty()) return members;
  const Json selector = api::read_node_group(group).node_selector;
  std::erase_if(members, [&](const kube::Object& node) { return !api::selects_node(selector, *node); });
  return members;
}

std::optional<Match> Catalogue::match(const Request& request) const {
  if (at(request.user, "metadata.annotations").contains(api::no_cache_annotation)) return std::nullopt;
  Json marked{{"metadata", members_at(request.marked, "metadata")}};
  marked["metadata"]["namespace"] = namespace_of(request.user);
  const ObjectKey kept = api::cache_used_by(marked);

  std::vector<kube::Object> candidates = caches_.all();
  std::ranges::stable_sort(candidates, {}, [&](const kube::Object& object) {
    return std::pair(key_of(*object) != kept, namespace_of(*object).empty());
  });
  for (const kube::Object& object : candidates) {
    if (auto found = match_one(request, *object, key_of(*object) == kept)) return found;
  }
  return std::nullopt;
}

std::optional<Match> Catalogue::match_one(const Request& request, const Json& object, bool is_kept) const {
  const api::ModelCache cache = api::read_cache(object);
  const std::optional<std::string> rest = cache.rest_of(request.uri);
  const bool is_visible = cache.key.ns.empty() || cache.key.ns == namespace_of(request.user);
  const bool is_open =
      !is_deleting(object) && (!request.needs_copy || integer_at(object, "status.copies.available") > 0);
  if (!rest || !is_visible || !(is_kept || is_open) || !api::is_label_value(cache.key.name)) return std::nullopt;
  if (lacks_any(listing_of(listings_, cache), *rest, request.needs)) return std::nullopt;

  const std::string& asked = annotation_of(request.user, api::node_group_annotation);
  const std::string& kept_claim = annotation_of(request.marked, api::cache_claim_annotation);
  std::optional<Match> found;
  for (const std::string& name : cache.groups) {
    const kube::Object group = groups_.get({.name = name});
    if (!group || (!asked.empty() && name != asked)) continue;
    Match candidate{cache, name, *rest};
    const bool is_kept_group = is_kept && (kept_claim == candidate.claim() || kept_claim == candidate.endpoint_claim());
    // Nodes come and go, and move no user whose own demands are what they were.
    if (is_kept_group && request.node_selector == at(at(request.marked, "spec"), required_nodes)) return candidate;
    const bool suits = std::ranges::any_of(members_of(*group), [&](const kube::Object& node) {
      return request.node_selector.is_null() || api::selects_node(request.node_selector, *node);
    });
    if (!found && (suits || !asked.empty())) found = candidate;
  }
  return found;
}

}  // namespace davit::controllers::cache
