#include "kube/credentials.hpp"

#include <unistd.h>

#include "base/process.hpp"

namespace davit::kube {
namespace {

constexpr auto token_file_interval = 1min;
constexpr auto expiry_margin = 10s;
constexpr auto plugin_timeout = 2min;  // A person may have to sign in through a browser.

ProcessSpec plugin_command(const Config& config) {
  ProcessSpec command{.arguments = strings_at(config.plugin, "args"), .environment = current_environment()};
  command.arguments.insert(command.arguments.begin(), text_at(config.plugin, "command"));
  for (const Json& variable : list_at(config.plugin, "env")) {
    command.environment[text_at(variable, "name")] = text_at(variable, "value");
  }
  Json request{{"apiVersion", text_at(config.plugin, "apiVersion")},
               {"kind", "ExecCredential"},
               {"spec", {{"interactive", false}}}};
  if (flag_at(config.plugin, "provideClusterInfo")) request["spec"]["cluster"] = {{"server", config.server}};
  command.environment["KUBERNETES_EXEC_INFO"] = to_text(request);
  return command;
}

}  // namespace

Result<CredentialProvider::Current> CredentialProvider::get() {
  const std::scoped_lock lock(mutex_);
  if (WallClock::now() >= good_until_) TRY(refresh());
  return current_;
}

bool CredentialProvider::invalidate() {
  const std::scoped_lock lock(mutex_);
  good_until_ = {};
  return !config_.token_file.empty() || !config_.plugin.is_null();
}

Result<> CredentialProvider::refresh() {
  if (!config_.plugin.is_null()) {
    TRY(run_plugin());
  } else if (!config_.token_file.empty()) {
    current_.token = trim(TRY(read_file(config_.token_file)));
    good_until_ = WallClock::now() + token_file_interval;
  } else {
    current_.token = config_.token;
    good_until_ = WallTime::max();
  }
  if (!current_.transport) current_.transport = std::make_shared<http::Client>(config_.transport);
  return {};
}

Result<> CredentialProvider::run_plugin() {
  const ProcessSpec command = plugin_command(config_);
  const std::string& name = command.arguments.front();
  const Result<ProcessResult> finished = run(command, plugin_timeout, STDERR_FILENO);
  if (!finished) {
    return fail(Code::denied, "cannot run the kubeconfig's credential plugin: {}", finished.error().message)
        .next_step("{}", text_at_or(config_.plugin, "installHint", "install it"));
  }
  const Json status = at(parse_json(finished->output).value_or(Json()), "status");
  if (finished->exit_code != 0 || !(status.contains("token") || status.contains("clientCertificateData"))) {
    return fail(Code::denied, "the credential plugin {} exited with code {} and gave no credentials", name,
                finished->exit_code)
        .next_step("sign in to the cluster's provider again");
  }
  current_.token = text_at(status, "token");
  if (status.contains("clientCertificateData")) {
    config_.transport.certificate = text_at(status, "clientCertificateData");
    config_.transport.key = text_at(status, "clientKeyData");
    current_.transport = nullptr;
  }
  good_until_ = parse_time(text_at(status, "expirationTimestamp")).value_or(WallTime::max()) - expiry_margin;
  return {};
}

}  // namespace davit::kube
