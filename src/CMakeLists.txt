davit_library(base LINKS OpenSSL::Crypto PkgConfig::re2 PkgConfig::yaml)
davit_library(api)
davit_library(routing LINKS PkgConfig::xxhash)
davit_library(scaling USES routing)
davit_library(engines)
davit_library(http LINKS Boost::headers CURL::libcurl OpenSSL::SSL resolv)
davit_library(kube USES http)
davit_library(aws USES http LINKS pugixml::pugixml)
davit_library(weights USES aws LINKS LibArchive::LibArchive PkgConfig::xxhash)
davit_library(sim USES scaling engines http)
davit_library(gateway USES api aws kube scaling engines LINKS davit_ext_proc PkgConfig::grpc PkgConfig::zmq ZLIB::ZLIB)
davit_library(controllers USES api kube scaling engines weights)
davit_library(agent USES api kube weights)
davit_library(standalone USES api kube LINKS SQLite::SQLite3)
davit_library(cli USES agent controllers gateway sim standalone LINKS CLI11::CLI11)

target_include_directories(davit_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(davit_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
target_precompile_headers(davit_base PRIVATE <algorithm> <chrono> <condition_variable> <expected> <filesystem>
                          <functional> <mutex> <set> <thread> <fmt/core.h> <nlohmann/json.hpp>)

davit_protocol(davit_ext_proc ${CMAKE_CURRENT_SOURCE_DIR}/gateway/picker/ext_proc.proto)

file(GLOB crds CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/deploy/crds/*.yaml)
davit_embed(davit_api kinds ${crds} ${CMAKE_CURRENT_SOURCE_DIR}/api/builtin_kinds.yaml)
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS DAVIT_VERSION="${PROJECT_VERSION}"
                            SKIP_PRECOMPILE_HEADERS ON)

add_executable(davit main.cpp)
target_link_libraries(davit PRIVATE davit_cli)
install(TARGETS davit)
