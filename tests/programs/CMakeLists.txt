set(arm ${PROJECT_BINARY_DIR}/arm)

foreach(name store_to_freed store_to_protected thumb unsupported)
    add_arm_program(arm/${name}.s 0x08000000)
endforeach()

add_library(ncch_writer STATIC ncch_writer.c)
add_executable(make_ncch make_ncch.c)
target_link_libraries(make_ncch PRIVATE ncch_writer heapd_loader)
add_custom_command(OUTPUT ${arm}/reference.ncch ${arm}/reference-packed.ncch
    COMMAND make_ncch ${arm}/reference.elf ${arm}/reference.ncch ${arm}/reference-packed.ncch
    DEPENDS make_ncch arm_reference ${arm}/reference.elf)
add_custom_target(ncch_reference ALL DEPENDS ${arm}/reference.ncch)

heapd_add_test(loader test_loader.c LIBRARIES ncch_writer heapd_loader)
heapd_add_fuzzer(loader fuzz_loader.c LIBRARIES heapd_loader ARGUMENTS ${arm})
add_dependencies(fuzz_loader ncch_reference)

pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
heapd_add_test(programs fixture.c test_emulator.c test_frames.c test_sqlite.c
    LIBRARIES heapd_static PkgConfig::SQLITE
    NEEDS heapd emulator tiny producer consumer arm_programs ncch_reference)

foreach(name commands game)
    heapd_add_script_test(guest_${name} test_${name}.py)
endforeach()
heapd_register_test(demo "" heapctl run -- demo)
