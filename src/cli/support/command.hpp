// How a command declares its arguments. CLI11 takes seconds to compile, so only command.cpp includes it.
#pragma once

#include <functional>
#include <memory>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "http/address.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace davit::cli {

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required();
  Option one_of(const Strings& values);
  // What stands for the value in the help text.
  Option shown_as(const std::string& name);

 private:
  CLI::Option* option_;
};

// In `names`, "-f,--filename" is an option and "NAME" is a positional argument. A value's initial state is its default.
class Command {
 public:
  using Action = std::function<Result<>()>;

  Command(CLI::App& app, Action& chosen) : app_(&app), chosen_(&chosen) {}

  Command add(const std::string& name, const std::string& summary, const std::string& example = {});
  // Later options are listed under this heading.
  void heading(const std::string& title);

  void flag(const std::string& names, bool& value, const std::string& help);
  Option option(const std::string& names, std::string& value, const std::string& help);
  // An option may be repeated, and a positional argument takes all that are left.
  Option option(const std::string& names, Strings& values, const std::string& help);
  Option option(const std::string& names, Duration& value, const std::string& help);
  Option option(const std::string& names, http::Address& value, const std::string& help);
  Option bytes(const std::string& names, size_t& value, const std::string& help);
  Option decimal(const std::string& names, double& value, double least, double most, const std::string& help);
  template <class Number>
  Option number(const std::string& names, Number& value, std::int64_t least, std::int64_t most,
                const std::string& help) {
    const auto given = static_cast<std::int64_t>(value);
    return whole_number(
        names, [&value](std::int64_t parsed) { value = static_cast<Number>(parsed); }, least, most, help,
        given >= least ? std::to_string(given) : "");
  }

  // What may follow `words`, which come after the program's name: commands, or else options. `arguments` gets those
  // words that are neither.
  [[nodiscard]] Strings continuations(const Strings& words, bool wants_options, Strings& arguments) const;

  // Makes `Arguments::run` this command's action, and gives the object for options to fill.
  template <class Arguments>
  Arguments& runs() {
    auto arguments = std::make_shared<Arguments>();
    on_chosen([arguments] { return arguments->run(); });
    return *arguments;
  }

 private:
  void on_chosen(Action action);
  Option parsed(const std::string& names, const std::string& help, const std::string& initial,
                const std::function<Result<>(const std::string&)>& take);
  Option whole_number(const std::string& names, const std::function<void(std::int64_t)>& set, std::int64_t least,
                      std::int64_t most, const std::string& help, const std::string& initial);

  CLI::App* app_;
  Action* chosen_;
};

// Parses the command line and runs what it names. Exit codes: 0 done, 1 failed, 2 bad usage.
int run(int argc, const char* const* argv, const std::function<void(Command&)>& add_commands);

}  // namespace davit::cli
