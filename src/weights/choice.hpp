// Picks one set of weights from a repository that holds the same model in several formats. What is not recognised as
// another format of the weights is always taken, so configuration, tokenizers, code and adapters are.
#pragma once

#include "weights/source.hpp"
#include "weights/weight_filter.hpp"

namespace davit::weights {

// Divides all of the listing's files anew between `files` and `left_out`.
Listing choose_weights(const Listing& listing, const WeightFilter& weight_filter);

// Whether some choice may leave the file out.
bool is_optional(const std::string& path);

// "left out 3 files (27 GiB): consolidated.safetensors, onnx/". Empty if none was.
std::string describe_left_out(const Listing& listing);

}  // namespace davit::weights
