# The linker sends the calls that inject.c wraps through it.
file(STRINGS inject.c wraps REGEX "^WRAP\\(")
list(TRANSFORM wraps REPLACE "^WRAP\\(([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c)

add_executable(faulty_heapd ${PROJECT_SOURCE_DIR}/daemon/server/main.c inject.c)
target_compile_definitions(faulty_heapd PRIVATE IS_DAEMON=1)
target_link_libraries(faulty_heapd PRIVATE heapd_daemon heapd_audit test_support)
target_link_options(faulty_heapd PRIVATE ${wraps} LINKER:--wrap=audit_commit,--wrap=envelope_decode)

string(COMPARE NOTEQUAL "${HEAPD_SANITIZE}" "" sanitized)
add_library(fault_support STATIC fixture.c inject.c)
target_compile_definitions(fault_support PRIVATE IS_DAEMON=0
                           PUBLIC FAULT_SANITIZED=$<BOOL:${sanitized}>)
target_link_libraries(fault_support PUBLIC test_fixture Threads::Threads)
target_link_options(fault_support INTERFACE ${wraps} LINKER:--undefined=fault_new)

add_library(fault_scribbler STATIC scribbler.c)
target_link_libraries(fault_scribbler PUBLIC heapd_proto test_support)

heapd_add_test(fault_load kills.c scribble.c load.c load_guest.c load_thread.c
    LIBRARIES fault_support fault_scribbler NEEDS heapd faulty_heapd)
heapd_add_test(fault restart.c exhaustion.c recall.c scribble_space.c survey.c
    LIBRARIES fault_support fault_scribbler NEEDS heapd)

add_library(fault_embedded STATIC embedded.c)
target_link_libraries(fault_embedded PUBLIC heapd_daemon fault_scribbler)
heapd_add_fuzzer(requests fuzz_requests.c LIBRARIES fault_embedded RUNS 3000
                 ARGUMENTS -max_len=512 -len_control=0)
heapd_add_fuzzer(lease fuzz_lease.c LIBRARIES fault_embedded RUNS 2000
                 ARGUMENTS -max_len=512 -len_control=0)
