enable_language(CXX)
find_package(Boost REQUIRED)

heapd_add_test(cpp_example example.c NEEDS heapd heapctl index LABELS plain)
heapd_add_test(cpp header.cpp LIBRARIES Boost::headers NEEDS heapd)
set_target_properties(test_cpp PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)

# The header by itself, with the warnings that its strictest users turn on.
add_library(strict_header OBJECT strict.cpp)
set_target_properties(strict_header PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_link_libraries(strict_header PRIVATE heapd_header Boost::headers)
target_compile_options(strict_header PRIVATE -Wpedantic -Wshadow -Wsign-conversion -Wcast-qual
                       -Wnon-virtual-dtor -Woverloaded-virtual -Wold-style-cast)
