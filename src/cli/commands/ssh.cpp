#include "api/instance.hpp"
#include "api/instance_rules.hpp"
#include "base/pattern.hpp"
#include "base/process.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

// Keywords of ssh_config with their values.
using Settings = std::vector<std::pair<std::string, std::string>>;

std::string quoted_path(const fs::path& path) {
  std::string text = "\"";
  for (const char c : fs::absolute(path).string()) {
    if (c == '"' || c == '\\' || c == '%') text += c == '%' ? '%' : '\\';
    text += c;
  }
  return text + '"';
}

// The host key comes from the API, so there is never a question to answer, nor a warning when a name is used again.
Result<Settings> find_settings(const kube::Client& client, const ObjectKey& key) {
  const api::Instance instance = api::Instance::read(TRY(client.get(kube::instances, key)));
  if (instance.spec.ssh_public_key.empty()) {
    return fail(Code::invalid, "{} has no SSH server", key.name).next_step("create it again with spec.sshPublicKey");
  }
  const api::Instance::Status& status = instance.status;
  const Strings& addresses = status.access_addresses;
  if (status.phase != "Ready" || addresses.empty()) {
    const std::string advice = status.phase == "Stopped" ? "set spec.stop to false" : "wait for it with `davit wait`";
    return fail(Code::unavailable, "{} is {}", key.name, status.phase.empty() ? "new" : status.phase)
        .next_step("{}", status.phase_message.empty() ? advice : status.phase_message);
  }
  const Json service = TRY(client.get(kube::services, api::service_of_instance(key)));
  const std::string& host_key = annotation_of(service, api::ssh_host_key_annotation);
  if (!matches_pattern(addresses.front(), R"(^[\w:][-\w.:]*$)") ||
      !matches_pattern(host_key, R"(^ssh-ed25519 [\w+/=]+$)")) {
    return fail(Code::invalid, "the address or the host key of {} is malformed", key.name);
  }
  const std::string alias = fmt::format("{}.{}.davit", api::dns_label_for(key.name), key.ns);
  const fs::path known = default_data_folder() / "known-hosts" / alias;
  TRY(make_folders(known.parent_path()));
  TRY(write_file(known, fmt::format("{} {}\n", alias, host_key)));
  const Json& port = find_item(list_at(service, "spec.ports"), "name", fmt::format("tcp-{}", api::ssh_port));
  return Settings{{"HostName", addresses.front()},
                  {"Port", std::to_string(integer_at(port, "nodePort"))},
                  {"User", "root"},
                  {"HostKeyAlias", alias},
                  {"UserKnownHostsFile", quoted_path(known)},
                  {"StrictHostKeyChecking", "yes"}};
}

struct Ssh {
  ApiOptions connection;
  std::string name;
  Strings words;
  std::string identity;
  bool prints_config = false;

  [[nodiscard]] Result<> run() const {
    return connection.with_client([this](const kube::Client& client) -> Result<> {
      Settings settings = TRY(find_settings(client, {client.default_namespace(), name}));
      if (!identity.empty()) {
        settings.insert(settings.end(), {{"IdentityFile", quoted_path(identity)}, {"IdentitiesOnly", "yes"}});
      }
      if (!prints_config) return become_ssh(settings);
      print_line("Host " + name);
      for (const auto& [keyword, value] : settings) print_line(fmt::format("  {} {}", keyword, value));
      return {};
    });
  }

  [[nodiscard]] Result<> become_ssh(const Settings& settings) const {
    Strings arguments{"ssh"};
    for (const auto& [keyword, value] : settings) arguments.push_back(fmt::format("-o{}={}", keyword, value));
    arguments.push_back(name);
    arguments.insert(arguments.end(), words.begin(), words.end());
    return fail(replace_process({.arguments = arguments, .environment = current_environment()}))
        .next_step("install OpenSSH's client");
  }
};

}  // namespace

void add_ssh(Command& davit) {
  Command command = davit.add("ssh", "Log in to an Instance", "davit ssh lab -- -L 8888:localhost:8888");
  auto& ssh = command.runs<Ssh>();
  command.option("NAME", ssh.name, "The Instance").shown_as("").required();
  command.option("ARGUMENT", ssh.words, "After --, options for ssh and a command to run").shown_as("");
  command.option("-i,--identity", ssh.identity, "The private key, if ssh would not find it").shown_as("FILE");
  command.flag("--print-config", ssh.prints_config,
               "Only print an entry for ~/.ssh/config, which editors and sftp read");
  ssh.connection.add_options(command);
}

}  // namespace davit::cli
