#include "api/engine_access.hpp"

#include "support.hpp"

namespace davit::api {
namespace {

// As JSON, which is easier to compare and to print.
Json access_of(std::string_view container, std::string_view annotations = "{}") {
  const EngineSecurity security = EngineSecurity::read(
      from_yaml(fmt::format("{{metadata: {{annotations: {}}}, spec: {{containers: [{}]}}}}", annotations, container)));
  Json access;
  set_unless_empty(access, "key", security.access.key);
  for (const auto& [kind, name, key] : security.key_sources) {
    access["sources"].push_back({{"kind", kind}, {"name", name}, {"key", key}});
  }
  if (security.needs_copy) access["needsCopy"] = true;
  if (security.access.is_tls) access["tls"] = true;
  return access;
}

TEST(EngineAccess, AKeyIsFoundWhereverAManifestPutsIt) {
  EXPECT_EQ(access_of("{args: [--port, '80']}"), Json());
  for (const char* container :
       {"{args: [--api-key, k]}", "{args: [--api_key=k]}", "{env: [{name: VLLM_API_KEY, value: k}]}",
        R"({command: [sh, -c, 'vllm serve --api-key "${A}"'], env: [{name: A, value: k}]})"}) {
    EXPECT_EQ(access_of(container), from_yaml("{key: k}")) << container;
  }
  const Json in_secret = from_yaml("{needsCopy: true, sources: [{kind: Secret, name: s, key: e}]}");
  EXPECT_EQ(access_of("{args: [--api-key, $(A)], env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: e}}}]}"),
            in_secret);
  EXPECT_EQ(access_of("{}", "{davit.dev/engine-key: s/e}"), in_secret);
  const Json perhaps = access_of("{envFrom: [{secretRef: {name: s}}]}");
  EXPECT_EQ(perhaps["sources"][0], from_yaml("{kind: Secret, name: s, key: VLLM_API_KEY}"));
  EXPECT_FALSE(flag_at(perhaps, "needsCopy"));
}

TEST(EngineAccess, TlsIsToldByTheAnnotationThenTheProbeThenTheFlags) {
  EXPECT_TRUE(access_of("{args: [--ssl-certfile, c]}").contains("tls"));
  EXPECT_TRUE(access_of("{readinessProbe: {httpGet: {port: 80, scheme: HTTPS}}}").contains("tls"));
  EXPECT_FALSE(access_of("{args: [--ssl-certfile, c], readinessProbe: {httpGet: {port: 80}}}").contains("tls"));
  EXPECT_FALSE(access_of("{args: [--ssl-certfile, c]}", "{davit.dev/engine-tls: 'false'}").contains("tls"));
}

}  // namespace
}  // namespace davit::api
