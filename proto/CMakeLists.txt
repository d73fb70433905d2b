pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/heapd.pb-c.c ${CMAKE_CURRENT_BINARY_DIR}/heapd.pb-c.h)
add_custom_command(OUTPUT ${generated} DEPENDS heapd.proto
    COMMAND ${PROTOC_C} --c_out=. -I ${CMAKE_CURRENT_SOURCE_DIR} heapd.proto)

heapd_add_layer(heapd_proto heapd_guest heapd_heap PkgConfig::PROTOBUF_C)
target_sources(heapd_proto PRIVATE ${generated})
target_include_directories(heapd_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

install(FILES heapd.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/heapd)
