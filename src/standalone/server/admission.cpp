#include "standalone/server/admission.hpp"

#include <algorithm>

#include "api/validation.hpp"
#include "base/encoding.hpp"
#include "base/object.hpp"
#include "kube/selector.hpp"

namespace davit::standalone {
namespace {

constexpr size_t max_object_bytes = size_t{3} << 19;  // As etcd.
constexpr std::string_view ephemeral_path = "spec.ephemeralContainers";

Json intent_of(Json object) {
  for (const char* field : {"metadata", "status"}) object.erase(field);
  return object;
}

void set_server_fields(const api::Kind& kind, Json& object, const Json& live, WallTime now) {
  Json& metadata = object["metadata"];
  for (const char* field : {"uid", "resourceVersion", "creationTimestamp", "generation", "deletionTimestamp",
                            "deletionGracePeriodSeconds", "managedFields"}) {
    set_unless_empty(metadata, field, member(at(live, "metadata"), field));
  }
  for (const char* field : {"labels", "annotations", "finalizers", "ownerReferences"}) {
    set_unless_empty(metadata, field, member(metadata, field));
  }
  if (live.is_null()) metadata.update({{"uid", random_uuid()}, {"creationTimestamp", format_time(now)}});
  if (kind.has_status && (live.is_null() || intent_of(object) != intent_of(live))) {
    metadata["generation"] = integer_at(metadata, "generation") + 1;
  }
}

void apply_kinds_own_rules(const api::Kind& kind, Json& object, const Json& live) {
  if (kind.name == "Secret") move_string_data(object);
  if (live.is_null() && kind.name == "Pod") object["status"] = {{"phase", "Pending"}};
  if (live.is_null() && kind.name == "Namespace") object["status"] = {{"phase", "Active"}};
}

Json with_ephemeral_containers(Json pod, const Json& from) {
  if (at(pod, "spec").is_object()) set_unless_empty(pod["spec"], "ephemeralContainers", at(from, ephemeral_path));
  return pod;
}

// Scheduling gates can be removed, and none can be added.
Json with_removed_gates(Json pod, const Json& live) {
  const Json::array_t& before = list_at(live, "spec.schedulingGates");
  const auto was_there = [&](const Json& gate) { return std::ranges::count(before, gate) > 0; };
  if (!before.empty() && std::ranges::all_of(list_at(pod, "spec.schedulingGates"), was_there)) {
    pod["spec"]["schedulingGates"] = before;
  }
  return pod;
}

api::Problems check_pod_change(const api::Kind& kind, const Json& live, const Json& pod) {
  api::Problems problems =
      api::validate_change(kind, live, with_removed_gates(with_ephemeral_containers(pod, live), live));
  const Json::array_t& before = list_at(live, ephemeral_path);
  if (std::ranges::mismatch(before, list_at(pod, ephemeral_path)).in1 != before.end()) {
    problems.push_back({std::string(ephemeral_path), "one can be added at the end, and none changed or removed"});
  }
  for (const Json& added : list_at(pod, ephemeral_path)) {
    const auto has_name = [&](const char* path) {
      return !find_item(list_at(pod, path), "name", text_at(added, "name")).is_null();
    };
    if (has_name("spec.containers") || has_name("spec.initContainers")) {
      problems.push_back({std::string(ephemeral_path), "another container has the name " + text_at(added, "name")});
    }
  }
  return problems;
}

api::Problems check_change(const api::Kind& kind, const Json& live, const Json& object) {
  api::Problems problems =
      kind.name == "Pod" ? check_pod_change(kind, live, object) : api::validate_change(kind, live, object);
  for (const Json& finalizer : list_at(object, "metadata.finalizers")) {
    if (is_deleting(live) && std::ranges::count(list_at(live, "metadata.finalizers"), finalizer) == 0) {
      problems.push_back({"metadata.finalizers", "none can be added while the object is being deleted"});
    }
  }
  return problems;
}

// As in Kubernetes, what an earlier schema allowed blocks no later write to other fields.
api::Problems new_problems(const api::Kind& kind, const Json& object, const Json& live) {
  api::Problems problems = api::validate(kind, object);
  if (problems.empty() || live.is_null()) return problems;
  Json stored = live;
  api::apply_defaults(kind.schema, stored);
  for (const api::Problem& old : api::validate(kind, stored)) {
    std::erase_if(problems, [&](const api::Problem& each) { return each.text() == old.text(); });
  }
  return problems;
}

Result<> refuse(const api::Kind& kind, const Json& object, const api::Problems& problems) {
  Strings lines;
  for (const api::Problem& problem : problems) lines.push_back(problem.text());
  if (lines.empty()) return {};
  return fail(Code::invalid, "{} \"{}\" is invalid: {}", kind.name, name_of(object), join(lines, "\n"));
}

}  // namespace

Json restrict_to_subresource(const api::Kind& kind, std::string_view subresource, Json proposed, const Json& live) {
  if (subresource == "status") {
    Json whole = live;
    set_unless_empty(whole, "status", at(proposed, "status"));
    return whole;
  }
  if (subresource == ephemeral_subresource) return with_ephemeral_containers(live, proposed);
  if (kind.name == "Pod") proposed = with_ephemeral_containers(std::move(proposed), live);
  if (kind.has_status) set_unless_empty(proposed, "status", at(live, "status"));
  return proposed;
}

Result<> admit(const api::Kind& kind, Json& object, const Json& live, bool strict, WallTime now) {
  object["apiVersion"] = kind.api_version();
  if (!strict) api::drop_unknown_fields(kind.schema, object);
  api::apply_defaults(kind.schema, object);
  TRY(refuse(kind, object, new_problems(kind, object, live)));
  apply_kinds_own_rules(kind, object, live);
  set_server_fields(kind, object, live, now);
  if (!live.is_null()) TRY(refuse(kind, object, check_change(kind, live, object)));
  if (to_text(object).size() > max_object_bytes) {
    return fail(Code::too_large, "{} \"{}\" is over the limit of 1.5 MiB", kind.name, name_of(object));
  }
  return {};
}

void move_string_data(Json& secret) {
  const Json::object_t& plain = members_at(secret, "stringData");
  // A value that is not text stays where it is, for validation to refuse.
  if (!std::ranges::all_of(plain, [](const auto& entry) { return entry.second.is_string(); })) return;
  for (const auto& [key, value] : plain) place_at(secret, "data").update({{key, to_base64(text_at(value))}});
  if (at(secret, "stringData").is_object()) secret.erase("stringData");
}

Json scale_of(const Json& object) {
  Json metadata;
  for (const char* field : {"name", "namespace", "uid", "resourceVersion", "creationTimestamp"}) {
    metadata[field] = member(at(object, "metadata"), field);
  }
  const std::string selector =
      text_at_or(object, "status.selector", kube::format_selector(at(object, "spec.selector")));
  return {{"apiVersion", "autoscaling/v1"},
          {"kind", "Scale"},
          {"metadata", metadata},
          {"spec", {{"replicas", integer_at(object, "spec.replicas")}}},
          {"status", {{"replicas", integer_at(object, "status.replicas")}, {"selector", selector}}}};
}

}  // namespace davit::standalone
