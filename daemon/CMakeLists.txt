pkg_check_modules(DAEMON_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libuv libsystemd inih)

# A request passes through many small functions in many files. Inlining across them pays.
if(NOT HEAPD_SANITIZE AND NOT HEAPD_FUZZ AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    add_compile_options(-flto)
    target_compile_options(heapd_heap PRIVATE -flto)
    target_link_options(heapd_heap INTERFACE -flto=auto)
endif()

foreach(layer base state model requests server)
    add_subdirectory(${layer})
endforeach()
