#include "api/security_context.hpp"

#include "api/schema.hpp"
#include "base/yaml.hpp"

namespace davit::api {
namespace {

constexpr const char* security_context_schemas = R"(
both: &both
  runAsUser: &id {type: integer, minimum: 0, maximum: 2147483647}
  runAsGroup: *id
  runAsNonRoot: &flag {type: boolean}
  seLinuxOptions: {type: object, properties: {level: &text {type: string}, role: *text, type: *text, user: *text}}
  seccompProfile: &profile
    type: object
    required: [type]
    properties: {type: {type: string, enum: [RuntimeDefault, Localhost, Unconfined]}, localhostProfile: *text}
  appArmorProfile: *profile
davit.dev/security-context:
  type: object
  properties:
    <<: *both
    allowPrivilegeEscalation: *flag
    privileged: *flag
    readOnlyRootFilesystem: *flag
    procMount: *text
    capabilities: {type: object, properties: {add: &texts {type: array, items: *text}, drop: *texts}}
davit.dev/pod-security-context:
  type: object
  properties:
    <<: *both
    fsGroup: *id
    fsGroupChangePolicy: {type: string, enum: [Always, OnRootMismatch]}
    supplementalGroups: {type: array, items: *id}
    supplementalGroupsPolicy: {type: string, enum: [Merge, Strict]}
    seLinuxChangePolicy: *text
    sysctls: {type: array, items: {type: object, required: [name, value], properties: {name: *text, value: *text}}}
)";

}  // namespace

Result<Json> read_security_context(const Json& object, std::string_view annotation) {
  const std::vector<yaml::Document> documents = TRY(yaml::parse(annotation_of(object, annotation), annotation));
  if (documents.empty()) return Json::object();
  if (documents.size() > 1) return fail(Code::invalid, "{} holds several documents", annotation).next_step("write one");
  static const Json schemas = yaml::parse(security_context_schemas, "security contexts").value().front().value;
  Json context = documents.front().value;
  Problems problems;
  check(member(schemas, annotation), context, "", problems);
  if (!problems.empty()) return fail(Code::invalid, "{}: {}", annotation, problems.front().text());
  apply_defaults(member(schemas, annotation), context);
  return context;
}

}  // namespace davit::api
