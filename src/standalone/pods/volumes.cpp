#include "standalone/pods/volumes.hpp"

#include "standalone/pods/pod_files.hpp"
#include "standalone/pods/references.hpp"

namespace davit::standalone {
namespace {

using fs::perms;

Result<> set_mode(const fs::path& path, perms mode) {
  std::error_code error;
  fs::permissions(path, mode, error);
  if (error) return fail_system(error.value(), "set the mode of", path.native());
  return {};
}

// One that exists keeps its mode, which a container may have chosen.
Result<> make_folder(const fs::path& folder, perms mode) {
  if (path_exists(folder)) return {};
  TRY(make_folders(folder));
  return set_mode(folder, mode);
}

// An image may run as any user, so its volume has the mode that it would have on a cluster. The folder above, which
// no container sees, keeps the machine's other users out.
Result<fs::path> make_volume(const PodHost& host, fs::path folder, perms mode) {
  TRY(make_folders(folder.parent_path()));
  if (host.container_tool.empty()) {
    TRY(make_folders(folder));
    return folder;
  }
  TRY(set_mode(folder.parent_path(), perms::owner_all));
  TRY(make_folder(folder, mode));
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

Result<> write_item(const PodHost& host, const fs::path& folder, const Json& item, std::string_view content,
                    std::int64_t default_mode) {
  const std::string& path = text_at(item, "path");
  if (!stays_inside(path)) return fail(Code::invalid, "the path \"{}\" leaves its volume", path);
  TRY(make_sub_path(folder, fs::path(path).parent_path()));
  TRY(write_file(folder / path, content, 0600));
  // The files may hold secrets, and a plain process needs only the owner's bits.
  const perms allowed = host.container_tool.empty() ? perms::owner_all : perms::all;
  return set_mode(folder / path, static_cast<perms>(integer_at(item, "mode", default_mode)) & allowed);
}

// `holder` is a volume, or one source of a projected volume.
Result<> write_files(const PodHost& host, const Json& holder, const fs::path& folder, std::int64_t mode) {
  for (const Json& item : list_at(holder, "downwardAPI.items")) {
    TRY(write_item(host, folder, item, TRY(read_own_field(host, item, nullptr)), mode));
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
      TRY(write_item(host, folder, item, entry->second, integer_at(source, "defaultMode", mode)));
    } else if (!flag_at(source, "optional")) {
      return fail(Code::not_found, "{} has no key \"{}\"", name, text_at(item, "key"));
    }
  }
  return {};
}

Result<fs::path> prepare(const PodHost& host, const Json& volume) {
  fs::path folder = host.folder() / "volumes" / text_at(volume, "name");
  if (volume.contains("hostPath")) return host_path(volume["hostPath"]);
  if (text_at(volume, "emptyDir.medium") == "Memory") {
    fs::path outer = TRY(memory_folder(folder));
    return host.container_tool.empty() ? outer : make_volume(host, outer / "files", perms::all | perms::sticky_bit);
  }
  if (volume.contains("persistentVolumeClaim")) {
    const Json claim = TRY(host.client.get(
        kube::volume_claims, {namespace_of(host.pod), text_at(volume, "persistentVolumeClaim.claimName")}));
    folder = host.folders.claim(namespace_of(claim), name_of(claim));
  }
  if (volume.size() == 1 || volume.contains("emptyDir") || volume.contains("persistentVolumeClaim")) {
    return make_volume(host, folder, perms::all);
  }

  TRY(make_volume(host, folder, perms::all & ~(perms::group_write | perms::others_write)));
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

Result<> make_sub_path(const fs::path& volume, const fs::path& inner) {
  std::error_code error;
  const perms mode = fs::status(volume, error).permissions();
  if (error) return fail_system(error.value(), "read", volume.native());
  fs::path folder = volume;
  for (const fs::path& part : inner) TRY(make_folder(folder /= part, mode));
  return {};
}

}  // namespace davit::standalone
