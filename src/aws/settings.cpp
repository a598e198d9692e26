#include "aws/settings.hpp"

#include "aws/partition.hpp"
#include "base/files.hpp"

namespace davit::aws {
namespace {

std::string first_given(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return {};
}

void read_sections(const std::string& path, Settings& settings) {
  const std::string text = read_file(path).value_or("");
  std::string section;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw.starts_with("\xEF\xBB\xBF") ? raw.substr(3) : raw);
    if (line.starts_with('[')) {
      const std::string_view title = trim(cut(line.substr(1), ']').first);
      section = title.starts_with("profile ") ? trim(cut(title, ' ').second) : title;
    } else if (const auto [name, value] = cut(line, '=');
               !value.empty() && !line.starts_with('#') && !line.starts_with(';')) {
      settings.profiles[section][lowercase(trim(name))] = trim(value);
    }
  }
}

}  // namespace

Settings Settings::load(StringMap environment) {
  Settings settings{.environment = std::move(environment)};
  const std::string folder = settings.variable("HOME") + "/.aws";
  read_sections(first_given({settings.variable("AWS_CONFIG_FILE"), folder + "/config"}), settings);
  read_sections(first_given({settings.variable("AWS_SHARED_CREDENTIALS_FILE"), folder + "/credentials"}), settings);
  return settings;
}

std::string Settings::variable(std::string_view name) const { return std::string(trim(value_of(environment, name))); }

std::string Settings::profile_value(std::string_view profile, std::string_view name) const {
  const auto section = profiles.find(profile);
  return section == profiles.end() ? "" : value_of(section->second, name);
}

std::string Settings::profile() const {
  return first_given({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"});
}

std::string Settings::region() const {
  return first_given(
      {variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile_value(profile(), "region"), "us-east-1"});
}

std::string Settings::custom_endpoint(std::string_view service) const {
  std::string name = "AWS_ENDPOINT_URL_";
  for (const char c : service) name += static_cast<char>(std::toupper(c));
  std::string url =
      first_given({variable(name), variable("AWS_ENDPOINT_URL"), profile_value(profile(), "endpoint_url")});
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::string Settings::endpoint(std::string_view service, const std::string& in_region) const {
  const std::string place = first_given({in_region, region()});
  return first_given(
      {custom_endpoint(service), fmt::format("https://{}.{}.{}", service, place, partition_of(place).domain)});
}

}  // namespace davit::aws
