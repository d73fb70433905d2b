enable_language(CXX)
find_library(DYNARMIC dynarmic)
# Debian has it only for the hosts that it can generate code for.
if(DYNARMIC)
    heapd_add_test(dynarmic cpu.cpp tables.c LIBRARIES ${DYNARMIC} NEEDS heapd LABELS plain)
    set_target_properties(test_dynarmic PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF)
endif()
