// A model in a folder that is already mounted, such as one to be copied into RAM.
#pragma once

#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view folder_scheme = "file://";

class Folder final : public Source {
 public:
  explicit Folder(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] bool is_pinned() const override { return false; }
  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const Listing& listing, const File& file, std::uint64_t offset,
                              const http::BodySink& sink, const std::stop_token& stop) const override;

 private:
  fs::path root_;
};

}  // namespace davit::weights
