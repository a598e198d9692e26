#include "weights/blob_store.hpp"

#include <fcntl.h>

#include "base/pattern.hpp"

namespace davit::weights {

std::uint64_t BlobStore::bytes_held(const File& file) const {
  // In this order, a rename between the two looks hides nothing.
  const std::uint64_t partial = space_taken_by(beside(file.id, "part"));
  return std::min(file.size, std::max(partial, size_of(path_of(file))));
}

std::uint64_t BlobStore::bytes() const {
  std::uint64_t total = 0;
  for (const fs::path& path : entries_of(folder_)) {
    if (!path.has_extension()) total += size_of(path);
    if (path.extension() == ".part") total += std::min(size_of(path), space_taken_by(path));
  }
  return total;
}

File BlobStore::with_hash(File file) const {
  if (file.hash().empty()) file.learned_hash = read_file(beside(file.id, "hash")).value_or("");
  return file;
}

Result<std::optional<BlobStore::WriteLock>> BlobStore::claim(const File& file) const {
  if (is_verified_copy(path_of(file), with_hash(file))) return std::nullopt;
  FileLock lock = TRY(FileLock::try_acquire(beside(file.id, "lock")));
  if (is_verified_copy(path_of(file), with_hash(file))) {
    remove_tree(beside(file.id, "lock"));
    return std::nullopt;
  }
  remove_tree(path_of(file));
  std::unique_ptr<PartialFile> partial = TRY(PartialFile::open(beside(file.id, "part"), file));
  return WriteLock{std::move(lock), std::move(partial)};
}

Result<bool> BlobStore::admit(const File& file, WriteLock claim) const {
  const fs::path partial = beside(file.id, "part");
  const std::string hash = TRY(claim.partial->finish());
  const bool is_right = file.hash().empty() || hash == file.hash();
  if (is_right) {
    if (hash != file.id) TRY(write_file(beside(file.id, "hash"), hash));
    TRY(mark_verified(partial));
    TRY(durable_rename(partial, path_of(file)));
  }
  for (const fs::path& path : {PartialFile::journal_of(partial), partial, beside(file.id, "lock")}) remove_tree(path);
  return is_right;
}

BlobStore::Available BlobStore::find(const std::string& id, Range range) const {
  if (Result<Descriptor> whole = open_file(folder_ / id, O_RDONLY)) return {std::move(*whole), range.length};
  Result<Descriptor> partial = open_file(beside(id, "part"), O_RDONLY);
  if (!partial) return {};
  return {std::move(*partial), PartialFile::journalled_in(beside(id, "part"), range)};
}

bool is_file_id(std::string_view text) { return matches_pattern(text, "^(sha256|git|tag)-[0-9a-f]{40,64}$"); }

}  // namespace davit::weights
