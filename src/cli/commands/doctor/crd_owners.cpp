// Which of Davit's CRDs a cluster has, and whose they are.
#include "cli/commands/doctor/cluster.hpp"
#include "cli/support/crds.hpp"

namespace davit::cli::doctor {
namespace {

ServedApis apis_of(const Cluster& cluster) {
  return {.endpoints = !cluster.has_flag("--no-endpoints"),
          .pools = !cluster.has_flag("--no-pools"),
          .variants = !cluster.has_flag("--no-variants"),
          .caches = !cluster.has_flag("--no-caches"),
          .instances = !cluster.has_flag("--no-instances")};
}

std::string owner_of(const Json& crd) {
  if (const std::string& release = annotation_of(crd, "meta.helm.sh/release-name"); !release.empty()) {
    return "the Helm release " + release;
  }
  for (const Json& entry : list_at(crd, "metadata.managedFields")) {
    if (at(entry, "fieldsV1.f:spec.f:versions").is_object()) return text_at(entry, "manager");
  }
  return "another project";
}

// While it is away, the API serves no object of the kind in another version than the stored one.
Result<std::optional<Finding>> check_conversion(const kube::Client& client, const Json& crd) {
  const Json& service = at(crd, "spec.conversion.webhook.clientConfig.service");
  const ObjectKey key{text_at(service, "namespace"), text_at(service, "name")};
  if (service.is_null()) return std::nullopt;
  const Result<Json> found = client.get(kube::services, key);
  if (!failed_with(found, Code::not_found)) return found ? Result<std::optional<Finding>>() : fail(found.error());
  return fault("crds",
               fmt::format("{} converts through the Service {}, which does not exist", name_of(crd), key.text()),
               fmt::format(R"(kubectl patch crd {} --type json -p '[{{"op":"remove","path":"/spec/conversion"}}]')",
                           name_of(crd)));
}

}  // namespace

Result<Findings> check_crds(const Cluster& cluster) {
  Findings findings;
  Strings absent;
  std::int64_t own = 0;
  std::map<std::string, Strings> by_owner;
  for (const Crd& crd : TRY(find_crds(cluster.client, apis_of(cluster)))) {
    if (crd.present.is_null()) {
      absent.push_back(name_of(crd.wanted));
    } else if (crd.is_davits()) {
      ++own;
    } else {
      by_owner[owner_of(crd.present)].push_back(name_of(crd.present));
      if (auto broken = TRY(check_conversion(cluster.client, crd.present))) findings.push_back(std::move(*broken));
    }
  }
  if (own > 0) {
    findings.push_back(ok("crds", fmt::format("Davit's own definitions are installed for {}", counted(own, "kind"))));
  }
  for (const auto& [owner, names] : by_owner) {
    findings.push_back(
        warning("crds", fmt::format("{} installed {}, which Davit uses and leaves alone", owner, list_some(names)),
                "stop that project's controller, or turn its API off in the chart's apis"));
  }
  if (absent.empty()) return findings;
  findings.push_back(cluster.is_installed()
                         ? fault("crds", "the cluster lacks " + list_some(absent),
                                 "set the chart's installCRDs and restart the operator, or apply them from deploy/crds")
                         : ok("crds", fmt::format("the operator will install {}", counted(std::ssize(absent), "CRD"))));
  return findings;
}

}  // namespace davit::cli::doctor
