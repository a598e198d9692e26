// The flags that say what each namespace may do with Davit's identity.
#pragma once

#include "api/grants.hpp"
#include "cli/support/command.hpp"

namespace davit::cli {

struct GrantOptions {
  std::string file;
  bool all = false;

  void add_options(Command& command) {
    command.option("--grants", file, "What each namespace may do with Davit's identity").shown_as("FILE");
    command.flag("--grant-all", all, "Grant every namespace everything");
  }

  [[nodiscard]] Result<api::Grants> load() const {
    if (all && !file.empty()) return fail(Code::misuse, "give either --grants or --grant-all, and not both");
    if (all) return api::Grants::all();
    return file.empty() ? api::Grants() : api::Grants::load(file);
  }
};

}  // namespace davit::cli
