# Linked into faulty_heapd, and into heapd itself under ASan, where every suite then exercises it.
add_library(heapd_audit OBJECT audit.c exempt.c)
target_link_libraries(heapd_audit PRIVATE daemon_state)
if(HEAPD_SANITIZE MATCHES address)
    target_link_libraries(heapd PRIVATE heapd_audit)
endif()
