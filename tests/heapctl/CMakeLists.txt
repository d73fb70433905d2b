add_executable(heapctl_tenant tenant.c)
target_link_libraries(heapctl_tenant PRIVATE heapd_static)
add_executable(without_membarrier without_membarrier.c)

heapd_add_test(heapctl_parts parts.c LIBRARIES heapctl_bench)

foreach(subject commands accounts batch run bench)
    heapd_add_script_test(heapctl_${subject} test_${subject}.py)
endforeach()
heapd_add_script_test(viewer_chromium test_viewer.py InChromium LABELS plain)
heapd_add_script_test(viewer_firefox test_viewer.py InFirefox LABELS plain)
