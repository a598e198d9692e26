#include "gateway_api/translation/rules.hpp"

#include "api/pool.hpp"

namespace davit::gateway_api {
namespace {

template <class... Args>
std::unexpected<Condition> unresolved(std::string reason, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(
      Condition{"ResolvedRefs", false, std::move(reason), fmt::format(format, std::forward<Args>(args)...)});
}

std::expected<BackendKey, Condition> resolve_service(const BackendReference& backend, const Objects& objects) {
  const std::string title = backend.target.text();
  const auto found = objects.services.find(backend.target.key);
  if (found == objects.services.end()) return unresolved("BackendNotFound", "{} does not exist", title);
  if (found->second->is_external_name) {
    return unresolved("BackendNotFound", "{} is an ExternalName, and a route can lead only to pods", title);
  }
  const ServicePort* port = found->second->find_port(backend.port);
  if (port == nullptr) return unresolved("BackendNotFound", "{} has no TCP port {}", title, backend.port);
  if (port->needs_tls()) {
    return unresolved("UnsupportedProtocol", "{} wants {}, and Davit calls Services without TLS", title,
                      port->app_protocol);
  }
  return BackendKey{backend.target, backend.port};
}

// The grant comes before the look-up, so that a route does not learn what another namespace has.
std::expected<BackendKey, Condition> resolve_backend(const BackendReference& backend, const std::string& ns,
                                                     const Objects& objects) {
  const Reference& target = backend.target;
  const bool is_pool =
      target.kind == "InferencePool" && (target.group == api::pool_group || target.group == api::old_pool_group);
  if (!is_pool && !target.is_core("Service")) {
    return unresolved("InvalidKind", "{} of the group \"{}\" is neither a Service nor an InferencePool", target.text(),
                      target.group);
  }
  if (!objects.permits("HTTPRoute", ns, target)) {
    return unresolved("RefNotPermitted", "no ReferenceGrant lets this route use {}", target.text());
  }
  if (!is_pool) return resolve_service(backend, objects);
  if (!objects.pools.contains(target)) return unresolved("BackendNotFound", "{} does not exist", target.text());
  return BackendKey{target};
}

std::expected<void, Condition> check_extension(const Filters& filters) {
  if (filters.extension.empty()) return {};
  return unresolved("InvalidKind", "Davit has no filter of the kind {}", filters.extension);
}

class Resolver {
 public:
  Resolver(const HttpRoute& route, const Objects& objects, BackendNumbers& numbers)
      : route_(route), objects_(objects), numbers_(numbers) {}

  ResolvedRules run() && {
    for (const RuleSpec& spec : route_.rules) {
      resolved_.rules.push_back(std::make_shared<Rule>(route_.metadata.key.text(), spec.timeouts, actions_of(spec)));
    }
    return std::move(resolved_);
  }

 private:
  std::vector<Action> actions_of(const RuleSpec& spec) {
    if (!spec.fault.empty()) return {{.fault = spec.fault}};
    if (const auto usable = check_extension(spec.filters); !usable) return {{.fault = report(usable.error())}};
    std::vector<Action> actions;
    for (const BackendReference& backend : spec.backends) {
      Action action{.weight = backend.weight, .filters = backend.filters};
      if (const auto usable = set_backend(backend, action); !usable) action.fault = report(usable.error());
      if (action.weight > 0) actions.push_back(std::move(action));
    }
    if (!actions.empty()) return actions;
    return {{.filters = spec.filters, .fault = spec.filters.redirect ? "" : "the rule has no back end"}};
  }

  std::expected<void, Condition> set_backend(const BackendReference& backend, Action& action) {
    TRY(check_extension(backend.filters));
    const BackendKey key = TRY(resolve_backend(backend, route_.metadata.key.ns, objects_));
    action.backend = numbers_.try_emplace(key, numbers_.size()).first->second;
    if (!key.target.is_core("Service")) resolved_.pools.insert(key.target);
    return {};
  }

  std::string report(const Condition& condition) {
    if (resolved_.resolved_refs.holds) resolved_.resolved_refs = condition;
    return condition.message;
  }

  const HttpRoute& route_;
  const Objects& objects_;
  BackendNumbers& numbers_;
  ResolvedRules resolved_{.resolved_refs = {"ResolvedRefs", true, "ResolvedRefs", "all references are valid"}};
};

}  // namespace

ResolvedRules resolve_rules(const HttpRoute& route, const Objects& objects, BackendNumbers& numbers) {
  return Resolver(route, objects, numbers).run();
}

}  // namespace davit::gateway_api
