add_library(test_support STATIC daemon.c process.c suite.c support.c wire.c)
target_link_libraries(test_support PUBLIC heapd_proto)
target_compile_definitions(test_support PUBLIC
    TEST_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_library(test_fixture STATIC fixture.c guest.c)
target_link_libraries(test_fixture PUBLIC heapd_static test_support)

add_executable(test_manager manager.c)
target_link_libraries(test_manager PRIVATE heapd_daemon test_support)
