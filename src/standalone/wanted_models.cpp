#include "standalone/wanted_models.hpp"

#include "api/kinds.hpp"
#include "standalone/pods/substitution.hpp"
#include "standalone/server/database.hpp"

namespace davit::standalone {

Result<std::set<std::string>> find_wanted_models(const Folders& folders) {
  std::set<std::string> wanted;
  TRY(Database::read(folders.database(), api::kind_called("Deployment").qualified_name(), [&](const Json& deployment) {
    if (is_deleting(deployment)) return;
    for (const Json& container : list_at(deployment, "spec.template.spec.initContainers")) {
      if (strings_at(container, "command") != Strings{"davit", "pull"}) continue;
      for (const std::string& word : strings_at(container, "args")) wanted.insert(expand_variables(word, {}));
    }
  }));
  return wanted;
}

}  // namespace davit::standalone
