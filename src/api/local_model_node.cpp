#include "api/local_model_node.hpp"

namespace davit::api {

LocalModelNode LocalModelNode::read(const Json& object) {
  LocalModelNode node{.metadata = ObjectMeta::read(object),
                      .entries = list_at(object, "spec.localModels"),
                      .model_status = string_map_at(object, "status.modelStatus"),
                      .report = NodeReport::read(object),
                      .stored = RawObject::read(object)};
  for (const Json& entry : node.entries) {
    node.models.push_back({{text_at(entry, "namespace"), text_at(entry, "modelName")}, text_at(entry, "nodeGroup")});
  }
  return node;
}

Json LocalModelNode::write_entry(const ModelCache& cache, const std::string& group) {
  Json entry{{"modelName", cache.key.name}, {"sourceModelUri", cache.uri}, {"nodeGroup", group}};
  set_unless_empty(entry, "namespace", cache.key.ns);
  set_unless_empty(entry, "serviceAccountName", cache.account);
  // Its parameters may hold a key, and a LocalModelNode is no Secret.
  if (!cache.storage_key.empty()) entry["storage"]["key"] = cache.storage_key;
  return entry;
}

}  // namespace davit::api
