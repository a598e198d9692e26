// What AWS's tools read from the environment and from the shared files: profiles, the region and endpoints.
#pragma once

#include "base/json.hpp"

namespace davit::aws {

struct Settings {
  StringMap environment;
  // The config file's sections, overlaid with the credentials file's.
  std::map<std::string, StringMap, std::less<>> profiles;

  static Settings load(StringMap environment);

  // These give an empty string for what is not set.
  [[nodiscard]] std::string variable(std::string_view name) const;
  [[nodiscard]] std::string profile_value(std::string_view profile, std::string_view name) const;

  [[nodiscard]] std::string profile() const;
  [[nodiscard]] std::string region() const;
  // The URL that replaces AWS's own for a service such as "s3"; empty if there is none.
  [[nodiscard]] std::string custom_endpoint(std::string_view service) const;
  // An empty region is that of the settings.
  [[nodiscard]] std::string endpoint(std::string_view service, const std::string& in_region = {}) const;
};

}  // namespace davit::aws
