#include "cli/support/command.hpp"

#include <CLI/CLI.hpp>

#include "base/log.hpp"
#include "base/pattern.hpp"
#include "base/quantity.hpp"
#include "base/version.hpp"

namespace davit::cli {
namespace {

constexpr int failed = 1;
constexpr int bad_usage = 2;
// A positional argument of this name gets all that follows "--", and nothing else.
constexpr const char* passed_flags = "FLAGS";

int report(const Error& error) {
  // Mistakes in a file are shown as a compiler shows them, so that an editor can jump to each.
  const bool is_located = matches_pattern(error.message, R"(^[^\n]*:\d+:\d+: )");
  fmt::print(stderr, "{}{}\n", is_located ? "" : "davit: ", printable(error.text()));
  return error.code == Code::misuse ? bad_usage : failed;
}

std::string explain_usage(const CLI::App& root, const CLI::ParseError& error) {
  const CLI::App* app = &root;
  std::string path = "davit";
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    path += ' ' + app->get_name();
  }
  Strings known;
  for (const CLI::App* command : app->get_subcommands({})) known.push_back(command->get_name());
  const Strings unknown = app->remaining();
  if (unknown.empty()) return fmt::format("{}; see `{} --help`", error.what(), path);
  for (const CLI::Option* option : app->get_options()) known.push_back(option->get_name());
  const std::string guess = did_you_mean(cut(unknown.front(), '=').first, known);
  return fmt::format("unexpected \"{}\"; {}", unknown.front(),
                     guess.empty() ? fmt::format("see `{} --help`", path) : guess);
}

// Returns how many words are left for the parser.
int take_passed_flags(CLI::App& app, int argc, const char* const* argv) {
  const auto named = app.get_subcommands([&](const CLI::App* command) { return command->check_name(argv[1]); });
  CLI::Option* flags = named.empty() ? nullptr : named.front()->get_option_no_throw(passed_flags);
  if (flags == nullptr) return argc;
  const auto* const mark = std::find(argv, argv + argc, std::string_view("--"));
  // What does not begin with a flag is text that is being kept from the parser.
  if (argv + argc - mark < 2 || !matches_pattern(mark[1], R"(^--?[a-zA-Z][-\w.]*(=|$))")) return argc;
  flags->add_result(Strings(mark + 1, argv + argc));
  return static_cast<int>(mark - argv);
}

}  // namespace

Option Option::required() { return Option(option_->required()); }

Option Option::one_of(const Strings& values) { return Option(option_->check(CLI::IsMember(values))->type_name("")); }

Option Option::shown_as(const std::string& name) { return Option(option_->type_name(name)); }

Command Command::add(const std::string& name, const std::string& summary, const std::string& example) {
  app_->require_subcommand(1);
  CLI::App* command = app_->add_subcommand(name, summary);
  command->require_subcommand(0)->footer(example.empty() ? "" : "Example:\n  " + example);
  return {*command, *chosen_};
}

void Command::heading(const std::string& title) { app_->option_defaults()->group(title); }

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

Option Command::option(const std::string& names, std::string& value, const std::string& help) {
  return Option(app_->add_option(names, value, help)->capture_default_str());
}

Option Command::option(const std::string& names, Strings& values, const std::string& help) {
  CLI::Option* option =
      app_->add_option_function<Strings>(names, [&values](const Strings& given) { values = given; }, help);
  if (names == passed_flags) return Option(option->expected(0, 1)->take_all()->allow_extra_args(false));
  return Option(option->allow_extra_args(!names.starts_with('-') || names == "--backend"));
}

Option Command::option(const std::string& names, Duration& value, const std::string& help) {
  std::string initial = format_duration(value);
  if (value > 0s && value < 1s) {
    initial = value < 1us ? fmt::format("{}ns", value / 1ns) : fmt::format("{}ms", to_seconds(value) * 1000);
  }
  return parsed(names, help, initial,
                [&value](const std::string& text) -> Result<> {
                  value = TRY(parse_duration(text));
                  return {};
                })
      .shown_as("TIME");
}

Option Command::option(const std::string& names, http::Address& value, const std::string& help) {
  return parsed(names, help, value.host.empty() ? "" : value.text(),
                [&value](const std::string& text) -> Result<> {
                  value = TRY(http::parse_address(text));
                  return {};
                })
      .shown_as("HOST:PORT");
}

Option Command::bytes(const std::string& names, size_t& value, const std::string& help) {
  return parsed(names, help, format_bytes(value),
                [&value](std::string text) -> Result<> {
                  std::erase_if(text, [](char c) { return c == ' ' || c == 'B'; });
                  const double amount = parse_quantity(text.ends_with('K') ? lowercase(text) : text).value_or(0);
                  if (amount < 1 || amount > 1e15) return fail(Code::misuse, "write a size such as 4096, 64Ki or 16Mi");
                  value = static_cast<size_t>(amount);
                  return {};
                })
      .shown_as("SIZE");
}

Option Command::decimal(const std::string& names, double& value, double least, double most, const std::string& help) {
  return parsed(names, help, fmt::format("{}", value),
                [&value, least, most](const std::string& text) -> Result<> {
                  const std::optional<double> number = parse_number<double>(text);
                  const bool is_within = number >= least && number <= most;
                  if (!is_within) return fail(Code::misuse, "write a number from {} to {}", least, most);
                  value = *number;
                  return {};
                })
      .shown_as("X");
}

Option Command::whole_number(const std::string& names, const std::function<void(std::int64_t)>& set, std::int64_t least,
                             std::int64_t most, const std::string& help, const std::string& initial) {
  return parsed(names, help, initial,
                [=](const std::string& text) -> Result<> {
                  const auto number = parse_number<std::int64_t>(text);
                  if (!number || *number < least || *number > most) {
                    return fail(Code::misuse, "write a whole number from {} to {}", least, most);
                  }
                  set(*number);
                  return {};
                })
      .shown_as("N");
}

Option Command::parsed(const std::string& names, const std::string& help, const std::string& initial,
                       const std::function<Result<>(const std::string&)>& take) {
  const auto callback = [names, take](const std::string& text) {
    if (const Result<> taken = take(text); !taken) throw CLI::ValidationError(names, taken.error().text());
  };
  return Option(app_->add_option_function<std::string>(names, callback, help)->default_str(initial));
}

Strings Command::continuations(const Strings& words, bool wants_options, Strings& arguments) const {
  const CLI::App* app = app_;
  for (size_t i = 0; i < words.size(); ++i) {
    const auto named = app->get_subcommands([&](const CLI::App* command) { return command->check_name(words[i]); });
    const CLI::Option* option = words[i].starts_with('-') ? app->get_option_no_throw(words[i]) : nullptr;
    if (!named.empty()) app = named.front();
    if (named.empty() && !words[i].starts_with('-')) arguments.push_back(words[i]);
    if (option != nullptr && option->get_items_expected_max() > 0) ++i;
  }
  Strings found;
  for (const CLI::App* command : app->get_subcommands({})) found.push_back(command->get_name());
  if (!wants_options) return found;
  for (const CLI::Option* option : app->get_options()) {
    for (const std::string& name : option->get_lnames()) found.push_back("--" + name);
  }
  return found;
}

void Command::on_chosen(Action action) {
  app_->callback([chosen = chosen_, own = std::move(action)] { *chosen = own; });
}

int run(int argc, const char* const* argv, const std::function<void(Command&)>& add_commands) {
  CLI::App app("Davit serves language models on one machine or on Kubernetes.", "davit");
  app.set_version_flag("--version", fmt::format("davit {} ({})", version(), commit()));
  app.get_formatter()->column_width(38);
  Command::Action chosen;
  Command root(app, chosen);
  add_commands(root);
  if (environment("DAVIT_LOG") == "debug") log::set_level(log::Level::debug);
  if (argc < 2) {
    fmt::print(stderr, "{}", app.help());
    return bad_usage;
  }
  try {
    app.parse(take_passed_flags(app, argc, argv), argv);
  } catch (const CLI::Success& finished) {
    return app.exit(finished);
  } catch (const CLI::ParseError& error) {
    return report({Code::misuse, explain_usage(app, error)});
  }
  const Result<> outcome = chosen();
  return outcome ? 0 : report(outcome.error());
}

}  // namespace davit::cli
