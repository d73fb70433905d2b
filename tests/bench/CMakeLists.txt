# `./run bench` turns this on: nothing else needs the rivals.
if(NOT HEAPD_BENCH)
    return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Boost REQUIRED)
find_package(iceoryx_binding_c REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(PROGRAMS REQUIRED IMPORTED_TARGET sqlite3 lua5.4 libzstd)
find_program(ROUDI_PATH iox-roudi REQUIRED)
# Loaded at run time and never linked, or it would replace malloc for everyone.
find_library(MIMALLOC_PATH mimalloc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp ../greed/contest/*.c)
# The fixture is compiled again, since the benchmarks use the shared library.
add_executable(bench EXCLUDE_FROM_ALL ${sources} ../support/fixture.c ../support/guest.c)
target_compile_definitions(bench PRIVATE MIMALLOC_PATH="${MIMALLOC_PATH}" ROUDI_PATH="${ROUDI_PATH}"
                           BOOST_DISABLE_ASSERTS)
target_link_libraries(bench PRIVATE heapd_shared test_support Boost::headers PkgConfig::JANSSON
                      PkgConfig::PROGRAMS iceoryx_binding_c::iceoryx_binding_c Threads::Threads m)
add_dependencies(bench heapd heapctl test_manager)
