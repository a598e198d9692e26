// Changes each field of the CRD's spec in turn. A field that is added there and does nothing fails here.
#include "api/autoscaling.hpp"
#include "api/exposure.hpp"
#include "api/kinds.hpp"
#include "base/pattern.hpp"
#include "controllers/endpoint/advisories.hpp"
#include "controllers/endpoint/render.hpp"
#include "support.hpp"

namespace davit::controllers::endpoint {
namespace {

// Some fields count only beside others, so each is tried on all of these.
std::vector<Json> manifests() {
  const Json base = from_yaml(R"(
modelName: chat
endpointName: chat
modelSourceConfig: {modelSourceType: huggingface, huggingFaceModel: {modelId: acme/tiny}}
worker: {image: a, command: [vllm], modelInvocationPort: {containerPort: 8000}, modelVolumeMount: {name: weights}}
kubernetes: {initContainers: [{name: a, image: a}]}
modelCacheConfig: {weightsCache: {enabled: true}}
kvCacheSpec: {enableL2Cache: true, l2CacheSpec: {l2CacheBackend: redis, l2CacheLocalUrl: a}}
tlsConfig: {customCertificateConfig: {acmArn: a, domainName: a}}
dataCapture: {modelPod: {enabled: true}, sagemakerEndpoint: {enabled: true}})");
  const Json triggers = from_yaml(R"(
cloudWatchTrigger: {metricName: m, namespace: n, targetValue: 1}
prometheusTrigger: {serverAddress: "http://a", query: q, targetValue: 1})");
  Json lists;
  for (const auto& [name, trigger] : members_at(triggers)) lists[name + "List"] = Json::array({trigger});
  const auto roles_scaled_by = [](const Json& scaling) {
    return Json{{"prefillSpec", Json::object()},
                {"decodingSpec", Json::object()},
                {"autoScalingSpec", {{"prefillAutoScaling", scaling}, {"decodingAutoScaling", scaling}}}};
  };
  std::vector<Json> all;
  for (const Json& more : {
           Json{{"autoScalingSpec", triggers},
                {"pdSpec", roles_scaled_by(triggers)},
                {"intelligentRoutingSpec", {{"enabled", true}, {"autoScalingSpec", triggers}}}},
           Json{{"autoScalingSpec", lists},
                {"pdSpec", roles_scaled_by(lists)},
                {"intelligentRoutingSpec", {{"autoScalingSpec", lists}}}},
           from_yaml("modelSourceConfig: {modelSourceType: s3, s3Storage: {bucketName: b, region: r}}"),
           from_yaml(
               "modelSourceConfig: {modelSourceType: fsx, fsxStorage: {fileSystemId: f, dnsName: d, mountName: m}}"),
       }) {
    all.push_back(base);
    all.back().merge_patch(more);
  }
  return all;
}

// All that Davit renders, configures and reports. Empty for a manifest that it refuses, which shows nothing.
auto effects_of(const Json& spec) {
  static const Options options{.agent_path = "/two", .grants = api::Grants::all()};
  const Json object{{"metadata", {{"name", "chat"}, {"namespace", "default"}}}, {"spec", spec}};
  const Result<Inputs> inputs = read_inputs(object, options);
  Json children = inputs ? Json(render(*inputs)) : Json();
  // The revision is a hash of whole sections, and would change with a field that nothing reads.
  if (inputs) children = replace_pattern(to_text(children), revision_of(*inputs), "");
  const std::tuple effects(children, api::read_endpoint(object), api::read_exposure(object),
                           api::read_auto_scaling(at(spec, "autoScalingSpec")),
                           api::read_auto_scaling(at(spec, "intelligentRoutingSpec.autoScalingSpec")),
                           api::read_auto_scaling(api::auto_scaling_of(spec, api::Role::prefill)),
                           api::read_auto_scaling(api::auto_scaling_of(spec, api::Role::decode)),
                           collect_advisories(api::EndpointConfig::read(object), options, {}, {}, {}));
  return inputs ? std::optional(effects) : std::nullopt;
}

Json values_for(const Json& schema) {
  const std::string& type = text_at(schema, "type");
  if (schema.contains("enum")) return schema["enum"];
  if (type == "boolean") return {false, true};
  if (type == "integer" || type == "number") return {2, 3, 900};
  if (type == "object") return Json::array({Json::object(), {{"memory", "1"}}});
  return {"one", "/two", "redis", "a=b", "/three"};
}

// The least that its required members allow, as one item of a list.
Json skeleton_of(const Json& schema) {
  if (text_at(schema, "type") == "array") return Json::array({skeleton_of(schema["items"])});
  if (text_at(schema, "type") != "object") return values_for(schema)[0];
  Json value = Json::object();
  for (const std::string& name : strings_at(schema, "required")) value[name] = skeleton_of(schema["properties"][name]);
  return value;
}

// Notes each leaf below `place`, and whether any two of its values have different effects.
void try_each_field(const Json& schema, Json spec, const Json::json_pointer& place,
                    std::map<std::string, bool>& has_effect) {
  if (spec[place].is_null()) spec[place] = skeleton_of(schema);
  if (text_at(schema, "type") == "array") return try_each_field(schema["items"], spec, place / 0, has_effect);
  for (const auto& [name, field] : members_at(schema, "properties")) {
    try_each_field(field, spec, place / name, has_effect);
  }
  if (schema.contains("properties")) return;
  bool& is_shown = has_effect[place.to_string()];
  if (is_shown) return;
  auto earlier = effects_of(spec);
  for (const Json& value : values_for(schema)) {
    spec[place] = value;
    const auto effects = effects_of(spec);
    is_shown = is_shown || (earlier && effects && effects != earlier);
    if (effects) earlier = effects;
  }
}

TEST(Fields, EachChangesWhatDavitRendersConfiguresOrReports) {
  std::map<std::string, bool> has_effect;
  const Json& schema = at(api::kind_called("InferenceEndpointConfig").schema, "properties.spec");
  for (const Json& spec : manifests()) try_each_field(schema, spec, Json::json_pointer(), has_effect);
  EXPECT_GT(has_effect.size(), 200);
  for (const auto& [path, is_shown] : has_effect) EXPECT_TRUE(is_shown) << path << " changes nothing";
}

}  // namespace
}  // namespace davit::controllers::endpoint
