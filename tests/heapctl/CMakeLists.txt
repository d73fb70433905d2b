add_executable(heapctl_tenant tenant.c)
target_link_libraries(heapctl_tenant PRIVATE heapd_static)

set(parts answer.c layout.c text.c bench/actor.c bench/tally.c)
list(TRANSFORM parts PREPEND ${PROJECT_SOURCE_DIR}/tools/)
heapd_add_test(heapctl_parts parts.c ${parts} LIBRARIES heapd_static heapd_proto)

foreach(subject commands accounts batch run bench)
    heapd_add_script_test(heapctl_${subject} test_${subject}.py)
endforeach()
heapd_add_script_test(heapctl_viewer test_viewer.py LABELS plain)
