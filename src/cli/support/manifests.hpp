// Reads the files of -f for a command, and says on standard error what in them comes to nothing.
#pragma once

#include "api/manifest.hpp"
#include "controllers/endpoint/options.hpp"

namespace davit::cli {

// Objects of other projects' kinds are left out, each with a note.
Result<std::vector<api::Manifest>> read_own_manifests(const Strings& files);
// Likewise, but it fails if none is left.
Result<std::vector<api::Manifest>> read_manifests_to_act_on(const Strings& files);

// Of each field that has no effect in the place that `options` describe.
void warn_of_ignored_fields(const std::vector<api::Manifest>& manifests, const controllers::endpoint::Options& options);
// Of each that has none on a cluster, on one machine, or on both, and says which.
void warn_of_ignored_fields(const std::vector<api::Manifest>& manifests);

}  // namespace davit::cli
