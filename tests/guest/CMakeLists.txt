add_library(guest_model STATIC model.c)
target_link_libraries(guest_model PUBLIC test_support)

heapd_add_test(guest fixture.c hle.c console.c saved.c random.c LIBRARIES heapd_guest guest_model)
heapd_add_fuzzer(guest_state fuzz.c LIBRARIES heapd_guest RUNS 5000)
