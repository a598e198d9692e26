#include "kube/config.hpp"

#include "base/encoding.hpp"
#include "base/yaml.hpp"
#include "http/address.hpp"

namespace davit::kube {
namespace {

// A piece of a kubeconfig, and the folder that its relative paths start from.
struct Section {
  Json value;
  fs::path folder;

  // PEM that is given either in place, under "KEY-data", or as the path of a file.
  [[nodiscard]] Result<std::string> pem(const std::string& key) const {
    if (const std::string& encoded = text_at(value, key + "-data"); !encoded.empty()) {
      if (auto decoded = from_base64(encoded)) return std::move(*decoded);
      return fail(Code::invalid, "{}-data is not base64", key);
    }
    const std::string& path = text_at(value, key);
    return path.empty() ? std::string() : read_file(folder / path);
  }
};

Result<std::vector<Section>> read_files(std::string_view paths) {
  std::vector<Section> files;
  const auto list = path_exists(paths) ? std::vector{paths} : split(paths, ':');
  for (const std::string_view path : list) {
    if (list.size() > 1 && !path_exists(path)) continue;
    std::vector<yaml::Document> documents = TRY(yaml::parse(TRY(read_file(path)), path));
    if (!documents.empty()) files.push_back({std::move(documents.front().value), fs::absolute(path).parent_path()});
  }
  return files;
}

// `type` is "context", "cluster" or "user".
Result<Section> find_section(const std::vector<Section>& files, const std::string& type, const std::string& name) {
  for (const Section& file : files) {
    const Json& entry = find_item(list_at(file.value, type + 's'), "name", name);
    if (!entry.is_null()) return Section{at(entry, type), file.folder};
  }
  return fail(Code::invalid, "it has no {} named \"{}\"", type, name);
}

Result<> read_user(const Section& user, Config& config) {
  if (user.value.contains("auth-provider") || user.value.contains("username")) {
    return fail(Code::invalid, "its user signs in by a method that Davit lacks")
        .next_step("use a token, a client certificate or an exec plugin");
  }
  config.transport.certificate = TRY(user.pem("client-certificate"));
  config.transport.key = TRY(user.pem("client-key"));
  config.token = text_at(user.value, "token");
  if (const std::string& file = text_at(user.value, "tokenFile"); !file.empty()) config.token_file = user.folder / file;
  config.plugin = at(user.value, "exec");
  if (const std::string& command = text_at(config.plugin, "command"); command.contains('/')) {
    config.plugin["command"] = user.folder / command;
  }
  return {};
}

Result<Config> read_config(const std::vector<Section>& files) {
  std::string current;
  for (const Section& file : files) {
    if (current.empty()) current = text_at(file.value, "current-context");
  }
  if (current.empty()) {
    return fail(Code::invalid, "it has no current-context").next_step("run kubectl config use-context");
  }
  const Json context = TRY(find_section(files, "context", current)).value;
  const Section cluster = TRY(find_section(files, "cluster", text_at(context, "cluster")));

  Config config{.server = text_at(cluster.value, "server"), .ns = text_at_or(context, "namespace", "default")};
  while (config.server.ends_with('/')) config.server.pop_back();
  config.transport.use_proxy = !http::is_loopback(TRY(http::parse_url(config.server)).address.host);
  config.transport.authority = TRY(cluster.pem("certificate-authority"));
  config.transport.verify_peer = !flag_at(cluster.value, "insecure-skip-tls-verify");
  if (const std::string& user = text_at(context, "user"); !user.empty()) {
    TRY(read_user(TRY(find_section(files, "user", user)), config));
  }
  return config;
}

}  // namespace

Result<Config> load_kubeconfig(std::string_view paths) {
  auto config = read_config(TRY(read_files(paths)));
  if (!config) return fail(config.error()).within(fmt::format("cannot use the kubeconfig {}", paths));
  return config;
}

bool is_in_cluster() { return !environment("KUBERNETES_SERVICE_HOST").empty(); }

Result<Config> load_in_cluster_config(const fs::path& account) {
  const http::Address address{environment("KUBERNETES_SERVICE_HOST"),
                              parse_number<std::uint16_t>(environment("KUBERNETES_SERVICE_PORT")).value_or(443)};
  Config config{.server = "https://" + address.text(), .token_file = account / "token"};
  config.ns = TRY(read_file(account / "namespace"));
  config.transport.authority = TRY(read_file(account / "ca.crt"));
  config.transport.use_proxy = false;
  return config;
}

std::string write_kubeconfig(const Config& config) {
  const auto only = [](const std::string& type, const Json& value) {
    return Json::array({{{"name", "davit"}, {type, value}}});
  };
  const Json cluster{{"server", config.server}, {"certificate-authority-data", to_base64(config.transport.authority)}};
  return yaml::write(
      {{"apiVersion", "v1"},
       {"kind", "Config"},
       {"current-context", "davit"},
       {"clusters", only("cluster", cluster)},
       {"users", only("user", {{"token", config.token}})},
       {"contexts", only("context", {{"cluster", "davit"}, {"user", "davit"}, {"namespace", config.ns}})}});
}

}  // namespace davit::kube
