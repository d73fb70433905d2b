heapd_add_script_test(install install.sh LABELS plain)
# It is the longest test, so it starts first.
set_tests_properties(install PROPERTIES COST 100)

heapd_add_script_test(exports exports.sh LABELS plain)

# For the compiler's warnings and clang-tidy.
add_library(install_outside OBJECT outside/job.c)
target_link_libraries(install_outside PRIVATE heapd::heapd)

add_executable(valgrind_client valgrind.c)
target_link_libraries(valgrind_client PRIVATE heapd::heapd)
heapd_add_script_test(valgrind valgrind.py LABELS plain)
