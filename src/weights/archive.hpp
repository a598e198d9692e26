// Tar and zip archives, unpacked into a store. Nothing is written under a name that the archive chose.
#pragma once

#include "weights/blob_store.hpp"

namespace davit::weights {

bool is_archive_name(std::string_view name);

// Lists what `archive`, which is in the store, holds. A link becomes a copy of the file that it leads to. Fails with
// Code::no_space once the content passes `room` bytes.
Result<std::vector<File>> unpack(const File& archive, const BlobStore& store, std::uint64_t room,
                                 const std::stop_token& stop);

}  // namespace davit::weights
