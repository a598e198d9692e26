add_executable(bench_peer peer.cpp)
target_link_libraries(bench_peer PRIVATE davit_http)
target_precompile_headers(bench_peer REUSE_FROM davit_base)

add_executable(bench_rules routing/rules.cpp routing/peers.cpp routing/workloads.cpp)
target_link_libraries(bench_rules PRIVATE davit_sim)
target_precompile_headers(bench_rules REUSE_FROM davit_base)

add_executable(bench_pick routing/pick.cpp)
target_link_libraries(bench_pick PRIVATE davit_routing)
target_precompile_headers(bench_pick REUSE_FROM davit_base)

add_executable(bench_scalers scaling/policies.cpp)
target_link_libraries(bench_scalers PRIVATE davit_sim)
target_precompile_headers(bench_scalers REUSE_FROM davit_base)

add_executable(bench_goodput splitting/goodput.cpp splitting/traffic.cpp routing/workloads.cpp)
target_link_libraries(bench_goodput PRIVATE davit_sim)
target_precompile_headers(bench_goodput REUSE_FROM davit_base)

add_executable(bench_year accounting/year.cpp)
target_link_libraries(bench_year PRIVATE davit_usage)
target_precompile_headers(bench_year REUSE_FROM davit_base)
