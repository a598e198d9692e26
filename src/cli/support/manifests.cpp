#include "cli/support/manifests.hpp"

#include <algorithm>

#include "api/schema.hpp"
#include "cli/support/one_machine.hpp"
#include "controllers/endpoint/advisories.hpp"

namespace davit::cli {
namespace {

using controllers::endpoint::Options;

void print_remark(std::string_view line) { fmt::print(stderr, "{}\n", printable(line)); }

std::vector<api::IgnoredField> ignored_fields_of(const api::Manifest& manifest, const Options& options) {
  if (manifest.kind->name != kube::endpoint_configs.kind) {
    return api::ignored_fields_of(*manifest.kind, manifest.object, options.has_nodes);
  }
  Json object = manifest.object;
  api::apply_defaults(manifest.kind->schema, object);
  return controllers::endpoint::ignored_fields_of(object, options);
}

void warn(const api::Manifest& manifest, const api::IgnoredField& field, std::string_view where) {
  const std::string path =
      field.path.starts_with("spec.") ? field.path : api::member_path("metadata.annotations", field.path);
  print_remark(
      fmt::format("{}: warning: {} has no effect{}: {}", manifest.origin_of(path), field.path, where, field.reason));
}

}  // namespace

Result<std::vector<api::Manifest>> read_own_manifests(const Strings& files) {
  api::Manifests read = TRY(api::read_manifests(files));
  std::ranges::for_each(read.skipped, print_remark);
  return std::move(read.objects);
}

Result<std::vector<api::Manifest>> read_manifests_to_act_on(const Strings& files) {
  Result<std::vector<api::Manifest>> manifests = read_own_manifests(files);
  if (!manifests || !manifests->empty()) return manifests;
  return fail(Code::invalid, "no object in {} is of a kind that Davit acts on", join(files, ", "))
      .next_step("use kubectl for these");
}

void warn_of_ignored_fields(const std::vector<api::Manifest>& manifests, const Options& options) {
  for (const api::Manifest& manifest : manifests) {
    for (const api::IgnoredField& field : ignored_fields_of(manifest, options)) warn(manifest, field, "");
  }
}

void warn_of_ignored_fields(const std::vector<api::Manifest>& manifests) {
  const Options cluster{.grants = api::Grants::all()};
  const Options machine = one_machine({}, true);
  for (const api::Manifest& manifest : manifests) {
    std::vector<api::IgnoredField> on_machine = ignored_fields_of(manifest, machine);
    for (const api::IgnoredField& field : ignored_fields_of(manifest, cluster)) {
      warn(manifest, field, std::erase(on_machine, field) > 0 ? "" : " on a cluster");
    }
    for (const api::IgnoredField& field : on_machine) warn(manifest, field, " on one machine");
  }
}

}  // namespace davit::cli
