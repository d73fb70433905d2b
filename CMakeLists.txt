cmake_minimum_required(VERSION 3.25)
project(heapd VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Shared-memory heaps and guest address spaces")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE HEAPD_VERSION="${PROJECT_VERSION}")
include(cmake/Checks.cmake)

if(PROJECT_IS_TOP_LEVEL)
    include(CTest)
endif()

foreach(part heap guest proto daemon client tools systemd)
    add_subdirectory(${part})
endforeach()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    add_subdirectory(examples)
    add_subdirectory(tests)
endif()
