// What the names of a repository's files say about the weights in them.
#pragma once

#include <cstdint>
#include <optional>

#include "base/text.hpp"

namespace davit::weights {

enum class Format : std::uint8_t {
  safetensors,
  // consolidated.safetensors with params.json.
  mistral,
  pytorch,
  gguf,
  onnx,
  openvino,
  tensorflow,
  flax,
  // The maker's own checkpoint, training state, and exports for runtimes that serve no endpoint.
  other,
};

// What a user may ask for: "auto" and the formats above.
Strings format_names();
// Empty for "auto".
std::optional<Format> format_called(std::string_view name);

// For a file in a top folder, such as onnx/, that holds a whole other copy of the model.
std::optional<Format> format_of_folder(std::string_view path);
// For a file that its name shows to be, or to index, a model's main weights.
std::optional<Format> format_of_name(std::string_view path);
bool holds_tensors(std::string_view path);
// Whether it has one of the endings that PyTorch's files have.
bool is_pickle(std::string_view path);

struct Shard {
  // "model-*-of-00003.safetensors", or the path of a file that is not split.
  std::string set;
  std::uint64_t count = 1;
};
Shard shard_of(const std::string& path);

struct Quantisation {
  // The same for all quantisations of one model.
  std::string model;
  // The lowest is the best choice for someone who has made none.
  int rank = 0;
};
// Of a GGUF file.
Quantisation quantisation_of(std::string_view path);

}  // namespace davit::weights
