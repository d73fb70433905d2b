set(arm ${PROJECT_BINARY_DIR}/arm)

foreach(name store_to_freed store_to_protected thumb unsupported)
    add_arm_program(arm/${name}.s 0x08000000)
endforeach()

add_library(image_writer STATIC image_writer.c)
add_executable(make_images make_images.c)
target_link_libraries(make_images PRIVATE image_writer heapd_loader)
add_custom_command(OUTPUT ${arm}/reference.ncch ${arm}/reference-packed.ncch
        ${arm}/reference.cia ${arm}/relocated.3dsx
    COMMAND make_images reference.elf WORKING_DIRECTORY ${arm}
    DEPENDS make_images arm_reference ${arm}/reference.elf)
add_custom_target(reference_images ALL DEPENDS ${arm}/reference.ncch)

heapd_add_test(loader test_loader.c LIBRARIES image_writer heapd_loader)
heapd_add_fuzzer(loader fuzz_loader.c LIBRARIES heapd_loader ARGUMENTS ${arm})
add_dependencies(fuzz_loader reference_images)

pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
heapd_add_test(programs fixture.c test_emulator.c test_frames.c test_sqlite.c
    LIBRARIES heapd_static PkgConfig::SQLITE
    NEEDS heapd emulator tiny producer consumer arm_programs reference_images)

add_executable(console console.c)
target_link_libraries(console PRIVATE test_fixture)
heapd_add_script_test(guest_consoles test_consoles.py LABELS plain)
foreach(name commands scans game)
    heapd_add_script_test(guest_${name} test_${name}.py)
endforeach()
heapd_register_test(demo "" heapctl run -- demo)
