find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(davit_tests ${sources})
davit_unity(davit_tests ${sources})
target_include_directories(davit_tests PRIVATE .)
target_link_libraries(davit_tests PRIVATE davit_cli GTest::gmock GTest::gtest_main)
target_precompile_headers(davit_tests PRIVATE <filesystem> <thread> <fmt/core.h> <gmock/gmock.h> <nlohmann/json.hpp>)
# Optimising tests would only make them slower to build.
target_compile_options(davit_tests PRIVATE -O0)
target_compile_definitions(davit_tests PRIVATE DAVIT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
