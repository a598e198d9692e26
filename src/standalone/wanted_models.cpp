#include "standalone/wanted_models.hpp"

#include "api/deployment.hpp"
#include "api/kinds.hpp"
#include "standalone/pods/spec.hpp"
#include "standalone/pods/substitution.hpp"
#include "standalone/server/database.hpp"

namespace davit::standalone {

Result<std::set<std::string>> find_wanted_models(const Folders& folders) {
  std::set<std::string> wanted;
  TRY(Database::read(folders.database(), api::kind_called("Deployment").qualified_name(), [&](const Json& object) {
    const api::Deployment deployment = api::Deployment::read(object);
    if (deployment.metadata.is_deleting()) return;
    const PodSpec pod = PodSpec::read(deployment.spec.pod_template);
    for (const ContainerSpec& container : pod.init_containers) {
      if (container.command != Strings{"davit", "pull"}) continue;
      for (const std::string& word : container.args) wanted.insert(expand_variables(word, {}));
    }
  }));
  return wanted;
}

}  // namespace davit::standalone
