#include "controllers/instance/settings.hpp"

namespace davit::controllers::instance {
namespace {

const kube::Resource settings{"gpustack.ai/v1", "Setting", "settings"};

struct SettingDefinition {
  std::string_view fallback;
  std::string_view description;
};

const std::map<std::string_view, SettingDefinition> setting_definitions{
    {privileged_setting, {"false", "whether an Instance may become privileged"}},
    {host_path_setting, {"false", "whether an Instance may gain or widen a hostPath"}},
    {overcommit_setting, {"true", "whether an Instance reserves only a part of its limits"}},
    {derived_types_setting, {"true", "whether InstanceTypes are made from the nodes"}},
    {static_address_setting, {"", "the address of all Instances, in place of their nodes'"}},
    {wildcard_setting, {"", "a domain that resolves names such as 10-0-0-1.DOMAIN"}}};

}  // namespace

Settings::Settings(const kube::Client& client, std::string home_ns, const std::function<void()>& on_change)
    : client_(client),
      home_ns_(std::move(home_ns)),
      loop_(
          client, settings, {},
          [this](const Json& setting, const std::stop_token& /*stop*/) { return update_status(setting); },
          [on_change](const Json& /*setting*/) { on_change(); }) {}

std::string Settings::text(std::string_view name) const {
  const kube::Object setting = cache().get({home_ns_, std::string(name)});
  return lowercase(trim(text_at_or(setting ? *setting : Json(), "spec.value", setting_definitions.at(name).fallback)));
}

Result<Duration> Settings::update_status(const Json& setting) const {
  const auto found = setting_definitions.find(name_of(setting));
  Json updated = setting;
  if (found == setting_definitions.end()) {
    updated["status"] = {{"description", "no effect: Davit has no such setting"}};
  } else if (namespace_of(setting) != home_ns_) {
    updated["status"] = {{"description", "no effect: it belongs in the namespace " + home_ns_}};
  } else {
    updated["status"] = {{"value", text_at_or(setting, "spec.value", found->second.fallback)},
                         {"description", found->second.description},
                         {"editable", true}};
  }
  if (updated != setting) TRY(client_.replace(settings, updated, "status"));
  return 24h;
}

}  // namespace davit::controllers::instance
