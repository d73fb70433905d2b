heapd_add_test(space fixture.c lifetime.c views.c sharing.c frames.c restore.c restart.c random.c
    LIBRARIES heapd_static guest_model NEEDS heapd LABELS threads)
