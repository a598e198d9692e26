#include "cli/commands/commands.hpp"
#include "cli/commands/doctor/cluster.hpp"
#include "cli/commands/doctor/machine.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"
#include "standalone/folders.hpp"

namespace davit::cli {
namespace {

using doctor::Finding;
using doctor::Findings;

const char* word_for(Finding::Level level) {
  return level == Finding::Level::ok ? "ok" : level == Finding::Level::warning ? "warning" : "fault";
}

std::string findings_as_table(const Findings& findings) {
  std::vector<Strings> rows{{"CHECK", "RESULT", "DETAILS"}};
  for (const Finding& each : findings) {
    rows.push_back(
        {each.check, word_for(each.level), each.message + (each.next_step.empty() ? "" : "\nNext: " + each.next_step)});
  }
  return printable(format_table(rows));
}

Json findings_as_json(const Findings& findings) {
  Json all = Json::array();
  for (const Finding& each : findings) {
    all.push_back({{"check", each.check}, {"result", word_for(each.level)}, {"message", each.message}});
    set_unless_empty(all.back(), "nextStep", each.next_step);
  }
  return all;
}

struct Doctor {
  ApiOptions connection;
  std::string target;
  std::string format;
  bool probes = false;

  // That of `davit up` has no nodes, and is part of this machine.
  [[nodiscard]] bool names_cluster(const Result<kube::Config>& config) const {
    if (!config) return !connection.kubeconfig.empty() || !environment("KUBECONFIG").empty();
    const auto local = kube::load_kubeconfig(standalone::Folders{default_data_folder()}.kubeconfig().native());
    if (local && local->server == config->server) return false;
    const kube::Client client(*config);
    return !client.read("/version") || !failed_with(client.read("/apis/rbac.authorization.k8s.io"), Code::not_found);
  }

  [[nodiscard]] Result<Findings> check() const {
    const Result<kube::Config> config = connection.load();
    if (target == "machine" || (target.empty() && !probes && !names_cluster(config))) {
      return doctor::check_machine(fs::absolute(default_data_folder()));
    }
    const kube::Config loaded = TRY(config);
    return doctor::check_cluster(kube::Client(loaded), connection.own_namespace(loaded), probes);
  }

  [[nodiscard]] Result<> run() const {
    const Findings findings = TRY(check());
    print(format.empty() ? findings_as_table(findings) : format_object(findings_as_json(findings), format));
    const auto faults = std::ranges::count(findings, Finding::Level::fault, &Finding::level);
    if (faults == 0) return {};
    return fail(Code::invalid, "found {}", counted(faults, "fault"));
  }
};

}  // namespace

void add_doctor(Command& davit) {
  Command command =
      davit.add("doctor", "Check a cluster or this machine, before or after an install", "davit doctor cluster");
  auto& arguments = command.runs<Doctor>();
  command.option("WHAT", arguments.target, "By default, the kubeconfig's cluster, or else this machine")
      .one_of({"cluster", "machine"});
  command.flag("--probe", arguments.probes,
               "Start two pods in Davit's namespace, to see whether NetworkPolicies are enforced");
  command.option("-o,--output", arguments.format, "The format").one_of({"json", "yaml"});
  arguments.connection.add_options(command);
}

}  // namespace davit::cli
