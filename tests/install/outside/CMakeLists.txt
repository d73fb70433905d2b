# Somebody else's project, which uses an installed heapd or else fetches it from HEAPD_URL.
cmake_minimum_required(VERSION 3.25)
project(outside C)

if(HEAPD_URL)
    include(FetchContent)
    FetchContent_Declare(heapd GIT_REPOSITORY ${HEAPD_URL} GIT_TAG ${HEAPD_COMMIT})
    FetchContent_MakeAvailable(heapd)
else()
    find_package(heapd 0.1 REQUIRED)
endif()

add_executable(job job.c)
target_link_libraries(job PRIVATE heapd::heapd)
add_executable(job_static job.c)
target_link_libraries(job_static PRIVATE heapd::static)
