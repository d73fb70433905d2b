# Each subfolder holds the tests of one part, and adds them with these functions.

include_directories(${PROJECT_SOURCE_DIR})
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
# The system's interpreter comes first: it is the one that has the distribution's modules.
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)

add_custom_target(threaded_tests)
add_custom_target(fuzzers)

function(heapd_register_test name labels)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 400 SKIP_RETURN_CODE 77)
    set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION
        PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
        PYTHONPATH=path_list_append:${PROJECT_SOURCE_DIR}/tests/support)
    set_property(TEST ${name} PROPERTY ENVIRONMENT
        HEAPD_SOURCE_DIR=${PROJECT_SOURCE_DIR} HEAPD_BUILD_DIR=${PROJECT_BINARY_DIR}
        # A test that forgets its private daemon must not reach the machine's.
        HEAPD_SOCKET=${PROJECT_BINARY_DIR}/no-daemon.sock
        PYTHONDONTWRITEBYTECODE=1 UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1)
endfunction()

# heapd_add_test(NAME SOURCE... [LIBRARIES ...] [NEEDS target...] [LABELS ...])
# The Check program test_NAME, with the library and tests/support. NEEDS names the programs that it
# runs.
# Labels: `threads` also runs under TSan, and `plain` does not run under ASan.
function(heapd_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;NEEDS;LABELS")
    add_executable(test_${name} ${arg_UNPARSED_ARGUMENTS})
    target_link_libraries(test_${name} PRIVATE ${arg_LIBRARIES} test_fixture PkgConfig::CHECK)
    add_dependencies(test_${name} test_manager ${arg_NEEDS})
    heapd_register_test(${name} "${arg_LABELS}" test_${name})
    if(threads IN_LIST arg_LABELS)
        add_dependencies(threaded_tests test_${name})
    endif()
endfunction()

# heapd_add_script_test(NAME SCRIPT [ARGUMENT...] [LOADS_LIBRARY] [LABELS ...])
# A Python or bash script, with this build's programs on its PATH. Status 77 means skipped.
# LOADS_LIBRARY is for Python that loads libheapd, which under ASan needs the runtime first.
function(heapd_add_script_test name script)
    cmake_parse_arguments(PARSE_ARGV 2 arg "LOADS_LIBRARY" "" "LABELS")
    cmake_path(ABSOLUTE_PATH script)
    set(interpreter bash)
    if(script MATCHES "\\.py$")
        set(interpreter ${PYTHON})
    endif()
    heapd_register_test(${name} "${arg_LABELS}" ${interpreter} ${script} ${arg_UNPARSED_ARGUMENTS})
    if(arg_LOADS_LIBRARY)
        set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
            PYTHONPATH=${PROJECT_SOURCE_DIR}/client/python
            LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    endif()
    if(arg_LOADS_LIBRARY AND HEAPD_SANITIZE MATCHES address)
        execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
            OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
        set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
            LD_PRELOAD=${runtime} ASAN_OPTIONS=detect_leaks=0)
    endif()
endfunction()

# heapd_add_fuzzer(NAME SOURCE... [LIBRARIES ...] [RUNS count] [ARGUMENTS ...])
# With HEAPD_FUZZ, the libFuzzer program fuzz_NAME and a brief, seeded run of it. ARGUMENTS are more
# flags, or folders of seed inputs. Other builds only compile the sources.
function(heapd_add_fuzzer name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "RUNS" "LIBRARIES;ARGUMENTS")
    if(NOT arg_RUNS)
        set(arg_RUNS 20000)
    endif()
    if(HEAPD_FUZZ)
        set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus_${name})
        add_executable(fuzz_${name} ${arg_UNPARSED_ARGUMENTS})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
        add_dependencies(fuzzers fuzz_${name})
        heapd_register_test(fuzz_${name} fuzz bash ${PROJECT_SOURCE_DIR}/tests/support/fuzz.sh
            $<TARGET_FILE:fuzz_${name}> ${corpus} ${arg_RUNS} ${arg_ARGUMENTS})
        set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 0)
    else()
        add_library(fuzz_${name} OBJECT ${arg_UNPARSED_ARGUMENTS})
    endif()
    target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
endfunction()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
    cmake_path(GET part PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
