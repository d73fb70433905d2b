if(NOT TARGET heapd_libretro)
    return()
endif()

set(examples ${PROJECT_SOURCE_DIR}/examples/retroarch)
set(games ${PROJECT_BINARY_DIR}/games)
configure_file(${examples}/no-screen.cfg ${games}/no-screen.cfg COPYONLY)
add_custom_command(OUTPUT ${games}/tiny.gba DEPENDS ${examples}/games.py
    COMMAND ${PYTHON} ${examples}/games.py ${games})
add_custom_target(tiny_games ALL DEPENDS ${games}/tiny.gba)
set(cores /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libretro)

add_library(toy_libretro MODULE toy.c)
target_include_directories(toy_libretro SYSTEM PRIVATE ${LIBRETRO_INCLUDE_DIR})

add_library(test_player STATIC player.c)
target_include_directories(test_player SYSTEM PUBLIC ${LIBRETRO_INCLUDE_DIR})
target_link_libraries(test_player PUBLIC test_support ${CMAKE_DL_LIBS})
target_compile_definitions(test_player PUBLIC BRIDGE_PATH="$<TARGET_FILE:heapd_libretro>"
    TOY_PATH="$<TARGET_FILE:toy_libretro>" GAMES_DIR="${games}" CORES_DIR="${cores}")
add_dependencies(test_player heapd_libretro toy_libretro tiny_games)

heapd_add_test(libretro bridge.c wiring.c LIBRARIES test_player heapd_bridge
    NEEDS heapd heapd_shared)
target_compile_definitions(test_libretro PRIVATE NOT_A_CORE_PATH="$<TARGET_FILE:heapd_shared>")
heapd_add_script_test(libretro_menu test_menu.py)
heapd_add_script_test(libretro_retroarch test_retroarch.py LOADS_LIBRARY LABELS plain)
set_property(TEST libretro_menu libretro_retroarch APPEND PROPERTY ENVIRONMENT
    BRIDGE_PATH=$<TARGET_FILE:heapd_libretro> CORES_DIR=${cores})

if(TARGET bench)
    target_sources(bench PRIVATE bench.c)
    target_link_libraries(bench PRIVATE test_player)
endif()
