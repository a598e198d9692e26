#include "controllers/binding.hpp"

namespace davit::controllers {

Result<> hasten_binding(const kube::Client& client, const kube::Object& claim, const kube::Object& volume) {
  constexpr std::string_view phase_annotation = "davit.dev/volume-phase";
  if (!claim || !volume || text_at(*claim, "status.phase") != "Pending") return {};
  const std::string& phase = text_at(*volume, "status.phase");
  if ((phase != "Available" && phase != "Bound") || annotation_of(*claim, phase_annotation) == phase) return {};
  Json patch;
  patch["metadata"]["annotations"][phase_annotation] = phase;
  return kube::ignore_missing(client.merge_patch(kube::volume_claims, key_of(*claim), patch));
}

}  // namespace davit::controllers
