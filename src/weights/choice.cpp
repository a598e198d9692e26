#include "weights/choice.hpp"

#include <map>
#include <set>

#include "base/files.hpp"
#include "base/quantity.hpp"
#include "weights/formats.hpp"

namespace davit::weights {
namespace {

constexpr size_t max_choices_shown = 6;

using Formats = std::set<Format>;

std::string folder_of(const std::string& path) { return fs::path(path).parent_path(); }

// A repository's files by what they are.
class FormatIndex {
 public:
  explicit FormatIndex(const std::vector<File>& files) {
    for (const File& file : files) paths_.insert(file.path);
    std::map<std::string, std::uint64_t> shards_seen;
    for (const File& file : files) {
      const std::optional<Format> format = format_of(file.path);
      if (!format) continue;
      if (format == Format::gguf || format_of_folder(file.path)) apart_.insert(*format);
      if (format != format_of_name(file.path)) continue;
      const Shard shard = shard_of(file.path);
      if (holds_tensors(file.path) && ++shards_seen[shard.set] >= shard.count) {
        complete_in_[folder_of(file.path)].insert(*format);
      }
    }
  }

  // Empty for a file that is always taken.
  [[nodiscard]] std::optional<Format> format_of(const std::string& path) const {
    if (const auto format = format_of_folder(path)) return format;
    if (path.ends_with("params.json") && !has_mistral_weights_beside(path)) return std::nullopt;
    if (const auto format = format_of_name(path)) return format;
    const bool has_twin = is_pickle(path) && paths_.contains(fs::path(path).replace_extension(".safetensors"));
    return has_twin ? std::optional(Format::pytorch) : std::nullopt;
  }

  [[nodiscard]] Formats formats_for(const Strings& names) const {
    Formats formats;
    bool takes_default = false;
    for (const std::string& name : names) {
      const std::optional<Format> format = format_called(name);
      if (format && (is_complete("", *format) || apart_.contains(*format))) formats.insert(*format);
      takes_default = takes_default || !format;
    }
    if (takes_default || formats.empty()) {
      if (const auto format = default_format()) formats.insert(*format);
    }
    return formats;
  }

  // Whether a file of `format` belongs with a choice of `wanted`, which is empty if the main weights are not known.
  [[nodiscard]] bool belongs(const std::string& path, Format format, const Formats& wanted) const {
    if (wanted.contains(format)) return true;
    if (format == Format::gguf || format_of_folder(path)) return wanted.empty();
    const std::string folder = folder_of(path);
    if (folder.empty() && !wanted.empty()) return false;
    // A folder such as 2_Dense or text_encoder is a part of the model, and needs weights of its own in some format.
    const std::optional<Format> best = best_in(folder);
    return !best || format == *best;
  }

 private:
  [[nodiscard]] bool has_mistral_weights_beside(const std::string& path) const {
    const std::string prefix = fs::path(path).replace_filename("consolidated");
    for (auto other = paths_.lower_bound(prefix); other != paths_.end() && other->starts_with(prefix); ++other) {
      if (other->ends_with(".safetensors")) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_complete(const std::string& folder, Format format) const {
    const auto found = complete_in_.find(folder);
    return found != complete_in_.end() && found->second.contains(format);
  }

  [[nodiscard]] std::optional<Format> best_in(const std::string& folder) const {
    for (const Format format : {Format::safetensors, Format::pytorch, Format::mistral}) {
      if (is_complete(folder, format)) return format;
    }
    return std::nullopt;
  }

  // Every engine reads Transformers' layout, but only with Transformers' configuration and tokenizer beside it.
  [[nodiscard]] std::optional<Format> default_format() const {
    const bool has_tokenizer = paths_.contains("tokenizer.json") || paths_.contains("tokenizer_config.json");
    const bool has_mistral_tokenizer = std::ranges::any_of(
        paths_, [](const std::string& path) { return path == "tekken.json" || path.starts_with("tokenizer.model.v"); });
    const bool is_for_mistral = !paths_.contains("config.json") || (!has_tokenizer && has_mistral_tokenizer);
    if (is_for_mistral && is_complete("", Format::mistral)) return Format::mistral;
    if (const auto best = best_in("")) return best;
    const auto is_unknown_weights = [](const std::string& path) {
      return !path.contains('/') && holds_tensors(path) && format_of_name(path) != Format::gguf;
    };
    if (!apart_.contains(Format::gguf) || std::ranges::any_of(paths_, is_unknown_weights)) return std::nullopt;
    return Format::gguf;
  }

  std::set<std::string> paths_;
  // Those that make a whole model even from a folder below the top.
  Formats apart_;
  // By folder, the formats of which no shard is missing.
  std::map<std::string, Formats> complete_in_;
};

bool is_included(const std::string& path, const WeightFilter& weight_filter) {
  return std::ranges::any_of(weight_filter.included, [&](const std::string& wanted) {
    return path == wanted || path.starts_with(wanted + '/') || matches_glob(path, wanted);
  });
}

// The sets of GGUF shards to take: those that are named, or else one quantisation of each model. A projector is seldom
// named, since engines find it beside the model.
std::set<std::string> choose_gguf(const std::vector<File>& files, const WeightFilter& weight_filter) {
  struct Candidate {
    int rank = 0;
    std::uint64_t bytes = 0;
    std::string set;
    auto operator<=>(const Candidate&) const = default;
  };
  std::map<std::string, std::map<std::string, Candidate>> by_model;
  std::set<std::string> chosen;
  std::set<std::string> named_models;
  for (const File& file : files) {
    if (format_of_name(file.path) != Format::gguf) continue;
    const std::string set = shard_of(file.path).set;
    const Quantisation quantisation = quantisation_of(set);
    Candidate& candidate = by_model[quantisation.model][set];
    candidate = {quantisation.rank, candidate.bytes + file.size, set};
    if (!is_included(file.path, weight_filter)) continue;
    chosen.insert(set);
    named_models.insert(quantisation.model);
  }
  const auto is_projector = [](const std::string& model) { return model.contains("mmproj"); };
  const bool is_named = !std::ranges::all_of(named_models, is_projector);
  for (const auto& [model, candidates] : by_model) {
    if (named_models.contains(model) || (is_named && !is_projector(model))) continue;
    chosen.insert(std::ranges::min_element(candidates, {}, [](const auto& entry) { return entry.second; })->first);
  }
  return chosen;
}

}  // namespace

Listing choose_weights(const Listing& listing, const WeightFilter& weight_filter) {
  Listing whole = listing.whole();
  if (weight_filter.all_files) return whole;
  const FormatIndex contents(whole.files);
  const Formats wanted = contents.formats_for(weight_filter.formats);
  const std::set<std::string> gguf_sets = choose_gguf(whole.files, weight_filter);
  // One shard is of no use without the others.
  std::set<std::string> included_sets;
  for (const File& file : whole.files) {
    if (is_included(file.path, weight_filter)) included_sets.insert(shard_of(file.path).set);
  }

  Listing chosen{.revision = whole.revision, .is_archive = whole.is_archive};
  for (const File& file : whole.files) {
    const std::optional<Format> format = contents.format_of(file.path);
    const std::string set = shard_of(file.path).set;
    const bool is_taken =
        !format || included_sets.contains(set) ||
        (contents.belongs(file.path, *format, wanted) && (format != Format::gguf || gguf_sets.contains(set)));
    (is_taken ? chosen.files : chosen.left_out).push_back(file);
  }
  return chosen;
}

bool is_optional(const std::string& path) { return format_of_folder(path) || format_of_name(path) || is_pickle(path); }

std::string describe_left_out(const Listing& listing) {
  if (listing.left_out.empty()) return {};
  std::set<std::string> folders_in_use;
  for (const File& file : listing.files) folders_in_use.emplace(cut(file.path, '/').first);
  std::map<std::string, std::uint64_t> bytes_by_name;
  for (const File& file : listing.left_out) {
    const std::string top(cut(file.path, '/').first);
    const bool is_whole_folder = file.path.contains('/') && !folders_in_use.contains(top);
    bytes_by_name[is_whole_folder ? top + '/' : shard_of(file.path).set] += file.size;
  }
  Strings names;
  for (const auto& [name, bytes] : bytes_by_name) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return bytes_by_name.at(name); });
  if (names.size() > max_choices_shown + 1) {
    names[max_choices_shown] = fmt::format("and {} more", names.size() - max_choices_shown);
    names.resize(max_choices_shown + 1);
  }
  return fmt::format("left out {} ({}): {}", counted(std::ssize(listing.left_out), "file"),
                     format_bytes(Listing{.files = listing.left_out}.bytes()), printable(join(names, ", ")));
}

}  // namespace davit::weights
