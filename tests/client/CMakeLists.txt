add_library(client_fixture STATIC fixture.c)
target_link_libraries(client_fixture PUBLIC heapd_static test_support)

heapd_add_test(client errors.c allocation.c quota.c sharing.c names.c lifetime.c host.c silence.c
    LIBRARIES client_fixture heapd_client_space NEEDS heapd)
heapd_add_test(client_threads threads.c large.c LIBRARIES client_fixture NEEDS heapd LABELS threads)
heapd_add_test(client_structures common.c protect.c query.c saved.c large_write.c
    LIBRARIES client_fixture heapd_client_heap NEEDS heapd)
heapd_add_fuzzer(saved fuzz_saved.c LIBRARIES test_fixture heapd_client_heap RUNS 500
                 ARGUMENTS -max_len=256 -len_control=0)
add_dependencies(fuzz_saved heapd)

add_library(test_plugin MODULE plugin.c)
target_link_libraries(test_plugin PRIVATE heapd::static)
heapd_add_script_test(client_plugin plugin.py LABELS plain)

add_executable(test_leaker leaker.c)
target_compile_options(test_leaker PRIVATE -g)
target_link_libraries(test_leaker PRIVATE heapd_shared)
heapd_add_script_test(client_sites test_sites.py)
heapd_add_script_test(client_structure_commands test_structure_commands.py)
