#include "gateway_api/translation/translation.hpp"

#include "controllers/gateway/status.hpp"
#include "http/host_names.hpp"
#include "support.hpp"

namespace davit::gateway_api {
namespace {

class Translating : public testing::Test {
 protected:
  Translating() {
    add(objects_.classes, "", "davit", "{controllerName: davit.dev/gateway}");
    add(objects_.classes, "", "other", "{controllerName: example.com/gateway}");
    for (const ObjectKey& key : {ObjectKey{"a", "one"}, {"a", "two"}, {"b", "one"}}) {
      add_service(key, "{ports: [{port: 80}]}");
    }
  }

  template <class T>
  static void add(Objects::List<T>& list, const std::string& ns, const std::string& name, std::string_view spec,
                  const Json& status = {}) {
    const Json metadata{{"namespace", ns}, {"name", name}, {"generation", 3}};
    list.push_back(
        std::make_shared<T>(T::read({{"metadata", metadata}, {"spec", from_yaml(spec)}, {"status", status}})));
  }
  void add_service(const ObjectKey& key, std::string_view spec) {
    objects_.services[key] = std::make_shared<Service>(Service::read({{"spec", from_yaml(spec)}}));
  }
  void add_gateway(std::string_view listeners = "[{name: web, protocol: HTTP, port: 80}]") {
    add(objects_.gateways, "a", "main", fmt::format("{{gatewayClassName: davit, listeners: {}}}", listeners));
  }
  // Routes are as old as the order in which they are added.
  void add_route(const std::string& name, std::string_view fields, const std::string& ns = "a") {
    add(objects_.routes, ns, name, fmt::format("{{parentRefs: [{{name: main, namespace: a}}], {}}}", fields));
  }
  void add_match(const std::string& name, std::string_view match) {
    add_route(name, fmt::format("rules: [{{matches: [{}], backendRefs: [{{name: one, port: 80}}]}}]", match));
  }

  const TranslatedGateway& gateway() { return (translation_ = translate(objects_)).gateways.at({"a", "main"}); }

  // Null if none matches.
  const Rule* rule_for(const http::Head& head, std::string_view host = "example.com") {
    const Listener* listener = http::find_covering(gateway().ports.at(80).listeners, host);
    const RouteIndex::Entry* entry = listener == nullptr ? nullptr : listener->routes.find(host, head);
    return entry == nullptr ? nullptr : entry->rule.get();
  }
  std::string route_for(std::string_view target, std::vector<http::Field> fields = {},
                        std::string_view method = "GET") {
    const Rule* rule = rule_for({.method = method, .target = target, .fields = std::move(fields)});
    return rule == nullptr ? "none" : rule->route;
  }
  std::string route_on(std::string_view host) {
    const Rule* rule = rule_for({.target = "/"}, host);
    return rule == nullptr ? "none" : rule->route;
  }
  // Those of the last route.
  Strings reasons() {
    Strings found;
    for (const Condition& each : (translation_ = translate(objects_)).routes.back().parents.at(0).conditions) {
      found.push_back(each.type + (each.holds ? "" : ": " + each.reason));
    }
    return found;
  }

  Objects objects_;
  Translation translation_;
};

TEST_F(Translating, PrefersExactPathsThenPatternsThenTheLongestPrefixOfWholeSegments) {
  add_gateway();
  add_match("all", "{path: {value: /}}");
  add_match("v1", "{path: {value: /v1/}}");
  add_match("chat", "{path: {value: /v1/chat}}");
  add_match("pattern", "{path: {type: RegularExpression, value: '/v1/chat/[0-9]+'}}");
  add_match("exact", "{path: {type: Exact, value: /v1/chat/1}}");
  EXPECT_EQ(route_for("/v1/chat/1?x=/y"), "a/exact");
  EXPECT_EQ(route_for("/v1/chat/12"), "a/pattern");
  EXPECT_EQ(route_for("/v1/chat/12x"), "a/chat");
  EXPECT_EQ(route_for("/v1/chatty"), "a/v1");
  EXPECT_EQ(route_for("/v1"), "a/v1");
  EXPECT_EQ(route_for("/v10"), "a/all");
}

TEST_F(Translating, PrefersAMethodThenMoreHeadersThenMoreParametersThenTheOlderRoute) {
  add_gateway();
  add_match("query", "{queryParams: [{name: q, value: a b}]}");
  add_match("older", "{headers: [{name: Model, value: m}]}");
  add_match("newer", "{headers: [{name: Team, type: RegularExpression, value: 't.*'}]}");
  add_match("both", "{headers: [{name: Tier, value: gold}, {name: model, value: m}]}");
  add_match("post", "{method: POST}");
  EXPECT_EQ(route_for("/"), "none");
  EXPECT_EQ(route_for("/?p&q=a%20b"), "a/query");
  EXPECT_EQ(route_for("/?q=a%20b", {{"team", "tea"}}), "a/newer");
  EXPECT_EQ(route_for("/", {{"team", "tea"}, {"MODEL", "m"}}), "a/older");
  EXPECT_EQ(route_for("/", {{"model", "m"}, {"tier", "gold"}}), "a/both");
  EXPECT_EQ(route_for("/", {{"model", "m"}, {"tier", "gold"}}, "POST"), "a/post");
}

TEST_F(Translating, KeepsAHostToItsMostSpecificListener) {
  add_gateway(R"([{name: any, protocol: HTTP, port: 80}, {name: wild, protocol: HTTP, port: 80, hostname: "*.a.com"},
                  {name: idle, protocol: HTTP, port: 80, hostname: x.a.com, allowedRoutes: {kinds: [{kind: TCPRoute}]}}])");
  add_route("rest", "rules: [{}]");
  add_route("named", "hostnames: [y.z.a.com, b.com], rules: [{}]");
  EXPECT_EQ(route_on("y.z.a.com"), "a/named");
  EXPECT_EQ(route_on("b.com"), "a/named");
  EXPECT_EQ(route_on("z.a.com"), "a/rest");
  EXPECT_EQ(route_on("x.a.com"), "none");
  EXPECT_EQ(gateway().listeners[2].resolved_refs.reason, "InvalidRouteKinds");
}

TEST_F(Translating, AdmitsRoutesOfTheNamespacesThatAListenerSelects) {
  add_gateway(
      "[{name: web, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: "
      "{tier: x}}}}}]");
  add_route("route", "rules: [{}]", "b");
  EXPECT_THAT(reasons(), ElementsAre("Accepted: NotAllowedByListeners", "ResolvedRefs"));
  EXPECT_EQ(route_for("/"), "none");
  objects_.namespace_labels["b"] = {{"tier", "x"}};
  EXPECT_EQ(route_for("/"), "b/route");
}

TEST_F(Translating, RefusesOnlyTheShareOfABackEndThatIsNotGranted) {
  add_gateway();
  add_route("route", R"(rules: [{backendRefs: [{name: one, port: 80, weight: 3}, {name: two, port: 80, weight: 0},
                                               {name: one, namespace: b, port: 80}]}])");
  const auto refused_of_eight = [this] {
    const Rule& rule = *rule_for({.target = "/"});
    return std::ranges::count_if(std::array{0, 1, 2, 3, 4, 5, 6, 7},
                                 [&](int draw) { return !rule.choose(draw).fault.empty(); });
  };
  const auto grant = [this](const std::string& ns, std::string_view name) {
    add(objects_.grants, ns, "grant",
        fmt::format(
            "{{from: [{{group: {}, kind: HTTPRoute, namespace: a}}], to: [{{group: '', kind: Service, name: {}}}]}}",
            api_group, name));
  };
  grant("a", "one");
  grant("b", "two");
  EXPECT_THAT(reasons(), ElementsAre("Accepted", "ResolvedRefs: RefNotPermitted"));
  EXPECT_EQ(refused_of_eight(), 2);
  grant("b", "one");
  EXPECT_EQ(refused_of_eight(), 0);
}

TEST_F(Translating, NamesWhyABackEndCannotBeUsed) {
  add_gateway();
  add_service({"a", "external"}, "{type: ExternalName, ports: [{port: 80}]}");
  add_service({"a", "secure"}, "{ports: [{port: 80, appProtocol: https}]}");
  for (const auto& [backend, reason] : StringMap{
           {"{name: one, port: 81}", "BackendNotFound"},
           {"{name: external, port: 80}", "BackendNotFound"},
           {"{name: secure, port: 80}", "UnsupportedProtocol"},
           {"{name: missing, namespace: b, port: 80}", "RefNotPermitted"},
           {"{name: one, kind: InferencePool}", "InvalidKind"},
           {"{name: one, kind: InferencePool, group: inference.networking.k8s.io}", "BackendNotFound"},
           {"{name: one, port: 80, filters: [{type: ExtensionRef, extensionRef: {kind: Auth}}]}", "InvalidKind"}}) {
    add_route("route", fmt::format("rules: [{{backendRefs: [{}]}}]", backend));
    EXPECT_THAT(reasons(), ElementsAre("Accepted", "ResolvedRefs: " + reason)) << backend;
  }
}

TEST_F(Translating, DoesNotLeaveTheRequestsOfAnUnsupportedRuleToALooserOne) {
  add_gateway();
  for (const std::string_view filter :
       {"{type: ExternalAuth}",
        R"({type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: "b\r\nc: d"}]}})",
        "{type: ResponseHeaderModifier, responseHeaderModifier: {remove: [Content-Length]}}",
        "{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: '/a HTTP/1.1'}}}"}) {
    objects_.routes.clear();
    add_route("route", fmt::format(R"(rules: [{{backendRefs: [{{name: one, port: 80}}]}},
        {{matches: [{{path: {{value: /admin}}}}], filters: [{}], backendRefs: [{{name: one, port: 80}}]}}])",
                                   filter));
    EXPECT_THAT(reasons(), ElementsAre("Accepted", "PartiallyInvalid", "ResolvedRefs")) << filter;
    EXPECT_NE(rule_for({.target = "/admin"})->choose(0).fault, "");
    EXPECT_EQ(rule_for({.target = "/"})->choose(0).fault, "");
  }
}

TEST_F(Translating, ServesNeitherOfTwoProtocolsOnOnePort) {
  add_gateway(R"([{name: a, protocol: HTTP, port: 80}, {name: b, protocol: HTTPS, port: 80},
                  {name: c, protocol: HTTP, port: 81}, {name: d, protocol: UDP, port: 81}])");
  const TranslatedGateway& translated = gateway();
  EXPECT_EQ(translated.listeners[0].conflicted.reason, "ProtocolConflict");
  EXPECT_EQ(translated.listeners[3].accepted.reason, "UnsupportedProtocol");
  EXPECT_THAT(translated.ports, ElementsAre(testing::Key(81)));
  EXPECT_TRUE(translated.accepted.holds);
  EXPECT_EQ(translated.accepted.reason, "ListenersNotValid");
}

TEST_F(Translating, RefusesTheGatewaysThatTakeANamespacePastItsPorts) {
  Strings listeners;
  for (int port = 1; port <= 64; ++port) listeners.push_back(fmt::format("{{protocol: HTTP, port: {}}}", port));
  const std::string spec = fmt::format("{{gatewayClassName: davit, listeners: [{}]}}", join(listeners, ", "));
  for (const char* name : {"1", "2", "3", "4", "5"}) add(objects_.gateways, "b", name, spec);
  add_gateway();
  EXPECT_TRUE(gateway().accepted.holds);
  EXPECT_EQ(translation_.gateways.at({"b", "4"}).ports.size(), 64);
  EXPECT_EQ(translation_.gateways.at({"b", "5"}).accepted.reason, "TooManyPorts");
  EXPECT_THAT(translation_.gateways.at({"b", "5"}).ports, testing::IsEmpty());
}

TEST_F(Translating, RefusesTheRoutesThatTakeANamespacePastItsMatches) {
  add_gateway("[{name: web, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]");
  Strings hostnames;
  for (int i = 0; i < 10; ++i) hostnames.push_back(fmt::format("{}.test", i));
  const std::string fields =
      fmt::format("hostnames: [{}], rules: [{{matches: [{}]}}]", join(hostnames, ", "), join(Strings(100, "{}"), ", "));
  for (int i = 0; i < 50; ++i) add_route(std::to_string(i), fields, "b");
  EXPECT_THAT(reasons(), ElementsAre("Accepted", "ResolvedRefs"));
  add_route("excess", "rules: [{}]", "b");
  EXPECT_THAT(reasons(), ElementsAre("Accepted: TooManyMatches", "ResolvedRefs"));
  add_route("other", "rules: [{}]");
  EXPECT_EQ(route_on("example.com"), "a/other");
}

TEST_F(Translating, KeepsAGatewaysAddressWhileItsServiceCannotBeUpdated) {
  add_gateway();
  const Json status = controllers::gateway::render_status(gateway(), {{"10.0.0.1"}, "refused"}, WallClock::now());
  EXPECT_EQ(status["addresses"][0]["value"], "10.0.0.1");
  EXPECT_EQ(find_item(list_at(status, "conditions"), "type", "Programmed")["reason"], "NoResources");
}

TEST_F(Translating, WantsNoCertificateThatIsNotGrantedOrIsAnotherControllers) {
  add_gateway(R"([{name: a, protocol: HTTPS, port: 1, tls: {certificateRefs: [{name: own}]}},
                  {name: b, protocol: HTTPS, port: 2, tls: {certificateRefs: [{name: theirs, namespace: b}]}}])");
  add(objects_.gateways, "a", "other",
      "{gatewayClassName: other, listeners: [{name: a, protocol: HTTPS, port: 1, tls: {certificateRefs: [{name: "
      "x}]}}]}");
  EXPECT_THAT(wanted_certificates(objects_), ElementsAre(ObjectKey{"a", "own"}));
  objects_.certificates[{"b", "theirs"}] = http::Identity{"certificate", "key"};
  EXPECT_EQ(gateway().ports.at(2).listeners.at("").certificate, http::Identity());
}

TEST_F(Translating, ReplacesOnlyDavitsEntriesInARoutesStatusAndThenHasNothingToWrite) {
  add_gateway();
  const std::string_view spec = "{parentRefs: [{name: main}, {name: theirs}], rules: [{}]}";
  const Json before = from_yaml(R"(parents: [{parentRef: {name: gone}, controllerName: davit.dev/gateway},
                                             {parentRef: {name: theirs}, controllerName: example.com/gateway}])");
  add(objects_.routes, "a", "route", spec, before);
  const Json status = controllers::gateway::render_status(translate(objects_).routes.back(), WallClock::now());
  ASSERT_EQ(list_at(status, "parents").size(), 2);
  EXPECT_EQ(status["parents"][0], before["parents"][1]);
  EXPECT_EQ(status["parents"][1]["conditions"][0]["observedGeneration"], 3);
  add(objects_.routes, "a", "route", spec, status);
  EXPECT_EQ(controllers::gateway::render_status(translate(objects_).routes.back(), WallClock::now() + 1h), status);
}

TEST(PathEdit, JoinsAPrefixsReplacementToTheRestWithOneSlash) {
  EXPECT_EQ((PathEdit{"/new/", true}.apply("/old/x", "/old")), "/new/x");
  EXPECT_EQ((PathEdit{"/new", true}.apply("/old/", "/old")), "/new/");
  EXPECT_EQ((PathEdit{"/", true}.apply("/old", "/old")), "/");
  EXPECT_EQ((PathEdit{"", true}.apply("/old/x", "/old")), "/x");
  EXPECT_EQ((PathEdit{"/new", true}.apply("/x", "")), "/new/x");
}

TEST(Redirect, KeepsTheListenersPortUnlessItChangesTheScheme) {
  EXPECT_EQ(Redirect().location(false, 8080, "a", "/b?c"), "http://a:8080/b?c");
  EXPECT_EQ(Redirect{.scheme = "https"}.location(false, 8080, "a", "/"), "https://a/");
  EXPECT_EQ(Redirect{.port = 80}.location(true, 443, "a", "/"), "https://a:80/");
}

}  // namespace
}  // namespace davit::gateway_api
