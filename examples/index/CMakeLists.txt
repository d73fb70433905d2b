enable_language(CXX)
find_package(Boost REQUIRED)

add_executable(index index.cpp)
set_target_properties(index PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_link_libraries(index PRIVATE heapd_shared Boost::headers)
