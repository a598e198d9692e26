#include "standalone/pods/volumes.hpp"

#include <unistd.h>

#include "base/digest.hpp"
#include "base/pattern.hpp"
#include "standalone/pods/references.hpp"

namespace davit::standalone {
namespace {

// The pod's folder links to it, which is how it is found again after a crash.
Result<fs::path> memory_folder(const fs::path& link) {
  std::error_code error;
  if (fs::is_directory(link, error)) return fs::read_symlink(link, error);
  std::string folder = "/dev/shm/davit-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) return fail_system(errno, "create", folder);
  fs::remove(link, error);
  fs::create_directory_symlink(folder, link, error);
  if (error) return fail_system(error.value(), "create", link.native());
  return folder;
}

Result<fs::path> host_path(const Json& source) {
  fs::path path = text_at(source, "path");
  const std::string& type = text_at(source, "type");
  if (!path.is_absolute()) {
    return fail(Code::invalid, "the hostPath {} is relative", path.native()).next_step("begin it with /");
  }
  if (type == "FileOrCreate" && !path_exists(path)) TRY(write_file(path, ""));
  if (type == "DirectoryOrCreate") TRY(make_folders(path));
  if (!path_exists(path)) {
    return fail(Code::not_found, "the hostPath {} does not exist", path.native())
        .next_step("create it, or correct the path");
  }
  return path;
}

Result<> write_item(const fs::path& folder, const Json& item, std::string_view content, std::int64_t default_mode) {
  const std::string& path = text_at(item, "path");
  if (!stays_inside(path)) return fail(Code::invalid, "the path \"{}\" leaves its volume", path);
  TRY(make_folders((folder / path).parent_path()));
  // Only the owner's bits, since the files may hold secrets and the machine has other users.
  return write_file(folder / path, content, static_cast<mode_t>(integer_at(item, "mode", default_mode) & 0700));
}

// `holder` is a volume, or one source of a projected volume.
Result<> write_files(const PodHost& host, const Json& holder, const fs::path& folder, std::int64_t mode) {
  for (const Json& item : list_at(holder, "downwardAPI.items")) {
    TRY(write_item(folder, item, TRY(read_own_field(host, item, nullptr)), mode));
  }
  if (holder.contains("downwardAPI")) return {};
  const bool is_secret = holder.contains("secret");
  const Json& source = at(holder, is_secret ? "secret" : "configMap");
  if (source.is_null()) {
    return fail(Code::invalid, "its type needs a cluster")
        .next_step(
            "on one machine use hostPath, emptyDir, persistentVolumeClaim, configMap, secret, downwardAPI or "
            "projected");
  }
  const std::string name = text_at_or(source, "secretName", text_at(source, "name"));
  const StringMap entries =
      TRY(read_entries(host, is_secret ? kube::secrets : kube::config_maps, name, flag_at(source, "optional")));
  Json::array_t items = list_at(source, "items");
  if (items.empty()) {
    for (const auto& [key, value] : entries) items.push_back({{"key", key}, {"path", key}});
  }
  for (const Json& item : items) {
    const auto entry = entries.find(text_at(item, "key"));
    if (entry != entries.end()) {
      TRY(write_item(folder, item, entry->second, integer_at(source, "defaultMode", mode)));
    } else if (!flag_at(source, "optional")) {
      return fail(Code::not_found, "{} has no key \"{}\"", name, text_at(item, "key"));
    }
  }
  return {};
}

Result<fs::path> prepare(const PodHost& host, const Json& volume) {
  fs::path folder = host.folder() / "volumes" / text_at(volume, "name");
  TRY(make_folders(folder.parent_path()));
  if (volume.contains("hostPath")) return host_path(volume["hostPath"]);
  if (text_at(volume, "emptyDir.medium") == "Memory") return memory_folder(folder);
  if (volume.contains("persistentVolumeClaim")) {
    const Json claim = TRY(host.client.get(
        kube::volume_claims, {namespace_of(host.pod), text_at(volume, "persistentVolumeClaim.claimName")}));
    folder = host.folders.claim(namespace_of(claim), name_of(claim));
  }
  TRY(make_folders(folder));
  if (volume.size() == 1 || volume.contains("emptyDir") || volume.contains("persistentVolumeClaim")) return folder;

  const std::int64_t mode = integer_at(volume, "projected.defaultMode", 0644);
  if (!volume.contains("projected")) TRY(write_files(host, volume, folder, mode));
  for (const Json& source : list_at(volume, "projected.sources")) TRY(write_files(host, source, folder, mode));
  return folder;
}

}  // namespace

Result<fs::path> prepare_volume(const PodHost& host, const std::string& name) {
  const Json& volume = find_item(list_at(host.pod, "spec.volumes"), "name", name);
  if (volume.is_null()) return fail(Code::invalid, "there is no volume \"{}\"", name);
  Result<fs::path> folder = prepare(host, volume);
  if (!folder) return fail(folder.error()).within("the volume " + name);
  return folder;
}

Result<fs::path> plain_alias(const PodHost& host, const fs::path& path) {
  if (matches_pattern(path.native(), R"(^[-\w./@+]*$)")) return path;
  // No volume's name begins with a dot.
  fs::path alias = TRY(memory_folder(host.folder() / "volumes/.aliases")) / sha256_hex(path.native()).substr(0, 12);
  std::error_code error;
  fs::create_symlink(path, alias, error);
  if (error && error != std::errc::file_exists) return fail_system(error.value(), "create", alias.native());
  return alias;
}

void release_memory_volumes(const fs::path& pod_folder) {
  std::error_code error;
  for (const fs::directory_entry& volume : fs::directory_iterator(pod_folder / "volumes", error)) {
    const fs::path target = fs::read_symlink(volume, error);
    if (!error && target.native().starts_with("/dev/shm/davit-")) remove_tree(target);
  }
}

}  // namespace davit::standalone
