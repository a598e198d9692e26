#include "base/pattern.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

// Each hands the line so far back to this command, and falls back on file names.
const StringMap scripts{
    {"bash",
     R"(_davit() { mapfile -t COMPREPLY < <(davit completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null); }
complete -o default -F _davit davit
)"},
    {"zsh", R"zsh(_davit() { compadd -- ${(f)"$(davit completion zsh --line="$LBUFFER" 2>/dev/null)"} || _files; }
compdef _davit davit
)zsh"},
    {"fish", R"(function _davit
    davit completion fish --line=(commandline -cp) 2>/dev/null | string match '?*'
    or __fish_complete_path (commandline -ct)
end
complete -c davit -f -a '(_davit)'
)"}};

// For a command that takes KIND NAME, or only the name of a known kind.
Strings objects_for(const Strings& words, Strings arguments) {
  const std::string& command = words.front();
  if (command == "ssh" || command == "logs") {
    arguments.insert(arguments.begin(), command == "ssh" ? "instances" : "iec");
  }
  Strings found;
  if (!matches_pattern(command, "^(get|describe|delete|wait|scale|logs|ssh)$")) return found;
  if (arguments.empty()) {
    for (const api::Kind& kind : api::all_kinds()) {
      found.push_back(kind.plural);
      found.insert(found.end(), kind.short_names.begin(), kind.short_names.end());
    }
    return found;
  }
  Selection selection{.words = {arguments.front()}};
  for (size_t i = 1; i + 1 < words.size(); ++i) {
    if (words[i] == "-n" || words[i] == "--namespace") selection.connection.ns = words[i + 1];
    if (words[i] == "--kubeconfig") selection.connection.kubeconfig = words[i + 1];
  }
  std::ignore = selection.connection.with_client([&](const kube::Client& client) -> Result<> {
    for (const Selected& each : TRY(selection.fetch(client))) found.push_back(name_of(each.object));
    return {};
  });
  return found;
}

struct Completion {
  std::optional<Command> root;
  std::string shell;
  std::string line;

  [[nodiscard]] Result<> run() const {
    if (line.empty()) {
      print(scripts.at(shell));
      return {};
    }
    const std::string begun = line.substr(line.rfind(' ') + 1);
    Strings words;
    for (const std::string_view word :
         split(cut(std::string_view(line).substr(0, line.size() - begun.size()), ' ').second, ' ')) {
      if (!word.empty()) words.emplace_back(word);
    }
    Strings arguments;
    Strings candidates = root->continuations(words, begun.starts_with('-'), arguments);
    if (candidates.empty() && !words.empty() && !matches_pattern(words.back(), "^(-[fno]|--filename|--kubeconfig)$")) {
      candidates = objects_for(words, arguments);
    }
    for (const std::string& candidate : candidates) {
      if (candidate.starts_with(begun)) print_line(candidate);
    }
    return {};
  }
};

}  // namespace

void add_completion(Command& davit) {
  Command command = davit.add("completion", "Print a shell's script for completing commands, flags and names",
                              "source <(davit completion bash)");
  auto& completion = command.runs<Completion>();
  completion.root = davit;
  command.option("SHELL", completion.shell, "The shell").one_of({"bash", "zsh", "fish"}).required();
  command.option("--line", completion.line, "Print what may come next on this line, as the script asks")
      .shown_as("TEXT");
}

}  // namespace davit::cli
