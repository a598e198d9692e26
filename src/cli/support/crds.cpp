#include "cli/support/crds.hpp"

#include <algorithm>

#include "api/kinds.hpp"
#include "api/pool.hpp"
#include "base/log.hpp"

namespace davit::cli {
namespace {

constexpr std::string_view crd_manager = "davit-crds";
constexpr std::string_view installer_annotation = "davit.dev/installed-in";
constexpr Duration establish_timeout = 30s;

bool is_served(const Json& crd, const ServedApis& apis) {
  const std::string& group = text_at(crd, "spec.group");
  if (group.starts_with("inference.networking.")) return apis.pools;
  if (group.ends_with("gpustack.ai")) return apis.instances;
  if (group == "serving.kserve.io") return apis.caches;
  return group == "llmd.ai" ? apis.variants : apis.endpoints;
}

Result<Crd> look_up_crd(const kube::Client& client, Json wanted) {
  Result<Json> present = client.get(crds, key_of(wanted));
  if (failed_with(present, Code::not_found)) return Crd{std::move(wanted)};
  if (!present) return fail(present.error());
  return Crd{std::move(wanted), std::move(*present)};
}

// The two exclude each other, since they define one kind, so one that is there already decides.
Result<Crd> choose_pool_crd(const kube::Client& client, Crd usual, const ServedApis& apis) {
  Crd other = TRY(look_up_crd(client, api::alternative_pool_definition()));
  const auto is_accepted = [](const Crd& crd) { return !text_at(crd.present, "status.acceptedNames.kind").empty(); };
  if (is_accepted(usual)) return usual;
  return is_accepted(other) || text_at(other.wanted, "spec.names.plural") == apis.pool_plural ? other : usual;
}

const std::string& description_of(const Json& crd) {
  const Json::array_t& versions = list_at(crd, "spec.versions");
  return text_at(versions.empty() ? crd : versions.front(), "schema.openAPIV3Schema.description");
}

Result<> await_established(const kube::Client& client, Json crd) {
  for (const TimePoint deadline = Clock::now() + establish_timeout; !condition_holds(crd, "Established");) {
    const Json& names = condition_of(crd, "NamesAccepted");
    if (text_at(names, "status") == "False") {
      log::warning("the CRD {} cannot be used: {}", name_of(crd), text_at(names, "message"));
      return {};
    }
    if (Clock::now() > deadline) return fail(Code::unavailable, "the CRD {} has yet to be established", name_of(crd));
    sleep_for(50ms, {});
    crd = TRY(client.get(crds, key_of(crd)));
  }
  return {};
}

}  // namespace

// The versions are one field, which has the manager that last changed it. Where that is Helm or Argo CD, Davit's
// definition is known by its description, which is in Davit's own words.
bool Crd::is_davits() const {
  const bool wrote_last = std::ranges::any_of(list_at(present, "metadata.managedFields"), [](const Json& entry) {
    return text_at(entry, "manager") == crd_manager && at(entry, "fieldsV1.f:spec.f:versions").is_object();
  });
  return wrote_last || description_of(present) == description_of(wanted);
}

std::string Crd::installer() const {
  const std::string& own = annotation_of(present, installer_annotation);
  return own.empty() ? annotation_of(present, "meta.helm.sh/release-namespace") : own;
}

Result<std::vector<Crd>> find_crds(const kube::Client& client, const ServedApis& apis) {
  std::vector<Crd> found;
  for (Json& wanted : api::custom_resource_definitions()) {
    if (!is_served(wanted, apis)) continue;
    Crd crd = TRY(look_up_crd(client, std::move(wanted)));
    const bool has_alternative = text_at(crd.wanted, "spec.group") == api::old_pool_group &&
                                 text_at(crd.wanted, "spec.names.kind") == "InferencePool";
    if (has_alternative) crd = TRY(choose_pool_crd(client, std::move(crd), apis));
    found.push_back(std::move(crd));
  }
  return found;
}

Result<> install_crds(const kube::Client& client, const ServedApis& apis, const std::string& own_ns) {
  std::vector<Json> written;
  for (Crd& crd : TRY(find_crds(client, apis))) {
    if (!crd.present.is_null()) {
      if (!crd.is_davits() || (!crd.installer().empty() && crd.installer() != own_ns)) continue;
      crd.wanted["metadata"]["resourceVersion"] = version_of(crd.present);
    }
    crd.wanted["metadata"]["annotations"][installer_annotation] = own_ns;
    written.push_back(TRY(client.apply(crds, crd.wanted, crd_manager)));
    if (crd.present.is_null()) log::info("installed the CRD {}", name_of(crd.wanted));
  }
  for (Json& crd : written) TRY(await_established(client, std::move(crd)));
  return {};
}

}  // namespace davit::cli
