#include "controllers/instance/services.hpp"

#include <set>

#include "api/instance_rules.hpp"
#include "base/encoding.hpp"
#include "controllers/children.hpp"
#include "controllers/instance/create_child.hpp"
#include "controllers/instance/host_key.hpp"
#include "controllers/instance/render.hpp"
#include "http/address.hpp"

namespace davit::controllers::instance {
namespace {

int choose_port(std::set<int>& taken) {
  constexpr int first_node_port = 30'000;
  int port = first_node_port;
  while (port < UINT16_MAX &&
         (!taken.insert(port).second || !http::listen_on({"127.0.0.1", static_cast<std::uint16_t>(port)}))) {
    ++port;
  }
  return port;
}

}  // namespace

Services::Services(const kube::Client& client, bool has_nodes, const std::function<void(const ObjectKey&)>& on_change)
    : client_(client),
      has_nodes_(has_nodes),
      cache_(
          client, kube::services,
          {.query = {.labels = std::string(instance_children_selector)}, .on_change = [on_change](const Json& service) {
             on_change({namespace_of(service), text_at(controller_of(service), "name")});
           }}) {}

Json Services::find(const api::Instance& instance) const {
  const kube::Object service = cache_.get(api::service_of_instance(instance.metadata.key));
  return service && api::ObjectMeta::read(*service).controller.uid == instance.metadata.uid ? *service : Json();
}

Result<Json> Services::ensure(const api::Instance& instance) const {
  Json service = find(instance);
  if (!service.is_null() || ports_of(instance).empty()) return service;
  const std::string host_key = instance.spec.ssh_public_key.empty() ? "" : TRY(ensure_host_key(instance));
  std::set<int> taken;
  std::function<int()> choose;
  if (!has_nodes_) {
    for (const Json& other : TRY(client_.list(kube::services, {}))) {
      for (const Json& port : list_at(other, "spec.ports")) {
        taken.insert(static_cast<int>(integer_at(port, "nodePort")));
      }
    }
    choose = [&] { return choose_port(taken); };
  }
  return create_child(client_, kube::services, render_service(instance, host_key, choose));
}

Result<std::string> Services::ensure_host_key(const api::Instance& instance) const {
  const Json content{{"data", {{"key", to_base64(TRY(make_host_key()))}}}};
  const Json secret = TRY(create_child(client_, kube::secrets,
                                       child_of(instance.metadata, kube::secrets, host_key_secret(instance), content)));
  return public_half_of(secret_entry(secret, "key"));
}

}  // namespace davit::controllers::instance
