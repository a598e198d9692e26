// Which of a repository's weights are wanted, and how an engine's command line tells.
#pragma once

#include "base/text.hpp"

namespace davit::weights {

// As it is made, it asks for the one set that most engines load.
struct WeightFilter {
  bool all_files = false;
  // Of `format_names`. None is "auto", which also stands in if the repository has none of them.
  Strings formats;
  // Files, folders and globs that are taken whatever their format.
  Strings included;

  // As flags of `davit pull`.
  [[nodiscard]] Strings flags() const;
};

// `words` are all that configures an engine: its image, command, arguments, and variables as NAME=VALUE. They may be
// shell scripts. The engine finds the model in `folder`, which $MODEL_PATH names too.
WeightFilter filter_for(const Strings& words, std::string_view folder);

}  // namespace davit::weights
