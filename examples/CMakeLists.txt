pkg_check_modules(UNICORN REQUIRED IMPORTED_TARGET unicorn>=2)
find_program(ARM_AS arm-none-eabi-as REQUIRED)
find_program(ARM_LD arm-none-eabi-ld REQUIRED)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/arm)
add_custom_target(arm_programs ALL)

# add_arm_program(SOURCE DATA_ADDRESS) builds arm/NAME.elf in the build folder.
function(add_arm_program source data_address)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM name)
    cmake_path(GET source PARENT_PATH folder)
    file(GLOB includes ${folder}/*.inc ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/arm/*.inc)
    set(program ${PROJECT_BINARY_DIR}/arm/${name}.elf)
    add_custom_command(OUTPUT ${program} DEPENDS ${source} ${includes}
        COMMAND ${ARM_AS} -I ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/arm -I ${folder} -o ${name}.o ${source}
        COMMAND ${ARM_LD} -Ttext=0x00100000 -Tdata=${data_address} -o ${program} ${name}.o)
    add_custom_target(arm_${name} DEPENDS ${program})
    add_dependencies(arm_programs arm_${name})
endfunction()

foreach(name reference game time)
    add_arm_program(arm/${name}.s 0x08000000)
endforeach()
# On a console, the data follows the text and the heap starts at 0x08000000.
foreach(name startup sbrk alias)
    add_arm_program(arm/${name}.s 0x00101000)
endforeach()

add_executable(emulator emulator/cpu.c emulator/hooks.c emulator/kernel.c emulator/main.c)
target_link_libraries(emulator PRIVATE heapd_loader heapd_shared PkgConfig::UNICORN)

foreach(source tiny.c frames/producer.c frames/consumer.c)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE heapd_shared)
endforeach()

# The demo does without a C++ compiler and Boost.
if(BUILD_TESTING)
    add_subdirectory(index)
endif()

configure_file(demo.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/demo COPYONLY)
add_custom_target(demo ALL)
add_dependencies(demo arm_programs emulator)
