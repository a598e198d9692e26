#include "gateway/model_list.hpp"

#include "base/encoding.hpp"

namespace davit::gateway {
namespace {

// What its engines list, under the names that callers use.
Catalogue catalogue_of(const Pool& pool) {
  Catalogue all;
  for (const Member& member : pool.members()) {
    if (!member.listed) continue;
    Catalogue own = *member.listed;
    const std::string& name = member.endpoint->model;
    if (const std::string base = own.base_model(); !name.empty() && std::ranges::count(own.models, name) == 0) {
      own.details[name] = own.details[base];
      for (auto& [model, details] : own.details) {
        if (text_at(details, "parent") == base) details["parent"] = name;
      }
    }
    all.add(own);
  }
  return all;
}

Json describe(const std::string& model, const Route& route, const Catalogue& catalogue) {
  const auto details_of = [&](const std::string& name) {
    const auto found = catalogue.details.find(name);
    return found == catalogue.details.end() ? Json::object_t() : members_at(found->second);
  };
  Json described = details_of(model);
  // An adapter has the context of its base model.
  if (const Json base = details_of(text_at(described, "parent")); base.contains("max_model_len")) {
    if (member(described, "max_model_len").is_null()) described["max_model_len"] = base["max_model_len"];
  }
  const api::Endpoint& endpoint = *route.endpoint;
  described.update({{"id", model}, {"object", "model"}, {"created", WallClock::to_time_t(endpoint.created)}});
  if (!endpoint.key.ns.empty() || !described.contains("owned_by")) described["owned_by"] = endpoint.key.ns;
  return described;
}

}  // namespace

Verdict<std::string> describe_models(const Target& target, const Directory& directory, const ApiKey* key) {
  const auto route_of = [&](const std::string& model) -> const Route* {
    const Route* named = target.route;
    if (named == nullptr) return route_for_model(model, directory, key);
    return directory.serves(*named->pool, model) && may_use(key, *named, model) ? named : nullptr;
  };
  if (target.action == Target::Action::describe_model) {
    const std::string model = percent_decode(target.path);
    if (const Route* route = route_of(model)) return to_text(describe(model, *route, catalogue_of(*route->pool)));
    return unknown_model(model, directory, key);
  }
  Json models = Json::array();
  std::map<const Pool*, Catalogue> catalogues;
  for (const auto& [model, routes] : directory.by_model) {
    const Route* route = route_of(model);
    if (route == nullptr) continue;
    const auto [catalogue, is_new] = catalogues.try_emplace(route->pool.get());
    if (is_new) catalogue->second = catalogue_of(*route->pool);
    models.push_back(describe(model, *route, catalogue->second));
  }
  return to_text({{"object", "list"}, {"data", models}});
}

}  // namespace davit::gateway
