#include "controllers/instance/host_access.hpp"

#include <algorithm>

#include "controllers/children.hpp"
#include "controllers/instance/settings.hpp"

namespace davit::controllers::instance {
namespace {

constexpr std::string_view record_label = "davit.dev/host-access";

ObjectKey instance_of(const Json& record) { return {text_at(record, "data.namespace"), text_at(record, "data.name")}; }

std::string folder_of(const api::InstanceVolume& volume) {
  return (fs::path("/") / volume.sub_path / "").lexically_normal();
}

bool covers(const api::InstanceVolume& held, const api::InstanceVolume& wanted) {
  return held.host_path == wanted.host_path && folder_of(wanted).starts_with(folder_of(held)) &&
         (wanted.read_only || !held.read_only);
}

Failure not_allowed(std::string_view field, std::string_view setting) {
  return fail(Code::denied, "{}: this is not allowed", field)
      .next_step("an administrator can turn on the Setting {}", setting);
}

}  // namespace

Json host_access_of(const api::Instance& instance) {
  Json access;
  if (instance.spec.privileged) access["privileged"] = true;
  for (size_t i = 0; const api::InstanceVolume& volume : instance.spec.additional_volumes) {
    if (volume.host_path) access["volumes"][std::to_string(i)] = volume.verbatim;
    ++i;
  }
  return access;
}

Result<> check_host_access(const Json& wanted, const Json& held, HostAccessRules rules) {
  if (flag_at(wanted, "privileged") && !flag_at(held, "privileged") && !rules.allows_privileged) {
    return not_allowed("spec.privileged", privileged_setting);
  }
  for (const auto& [index, volume] : members_at(wanted, "volumes")) {
    const auto is_cover = [asked = api::InstanceVolume::read(volume)](const auto& entry) {
      return covers(api::InstanceVolume::read(entry.second), asked);
    };
    if (!rules.allows_host_paths && std::ranges::none_of(members_at(held, "volumes"), is_cover)) {
      return not_allowed(fmt::format("spec.additionalVolumes[{}].hostPath", index), host_path_setting);
    }
  }
  return {};
}

HostAccessRecords::HostAccessRecords(const kube::Client& client, std::string home_ns,
                                     const std::function<void(const ObjectKey&)>& on_found)
    : client_(client),
      home_ns_(std::move(home_ns)),
      records_(client, kube::config_maps,
               {.query = {home_ns_, std::string(record_label)},
                .on_change = [on_found](const Json& record) { on_found(instance_of(record)); },
                .index = [](const Json& record) { return Strings{instance_of(record).text()}; }}) {}

Result<> HostAccessRecords::admit(const api::Instance& instance, HostAccessRules rules) const {
  const ObjectKey key{home_ns_, "davit-instance-" + instance.metadata.uid};
  const Json wanted = host_access_of(instance);
  if (wanted.is_null()) return keep_only(instance.metadata.key, "");
  // The watch may lag behind a narrowing, which must not be undone.
  const Result<Json> stored = client_.get(kube::config_maps, key);
  const Json held =
      failed_with(stored, Code::not_found) ? Json() : parse_json(text_at(TRY(stored), "data.held")).value_or(Json());
  if (held == wanted) return {};
  TRY(check_host_access(wanted, held, rules));
  Json record = kube::config_maps.stub(key);
  record["metadata"]["labels"][record_label] = instance.metadata.uid;
  record["data"] = {
      {"namespace", instance.metadata.key.ns}, {"name", instance.metadata.key.name}, {"held", to_text(wanted)}};
  TRY(client_.apply(kube::config_maps, record, field_manager));
  return {};
}

Result<> HostAccessRecords::keep_only(const ObjectKey& instance, const std::string& uid) const {
  for (const kube::Object& record : records_.find(instance.text())) {
    if (label_of(*record, record_label) != uid) {
      TRY(kube::ignore_missing(client_.remove(kube::config_maps, key_of(*record))));
    }
  }
  return {};
}

}  // namespace davit::controllers::instance
