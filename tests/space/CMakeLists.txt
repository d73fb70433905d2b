heapd_add_test(space fixture.c lifetime.c views.c sharing.c frames.c restore.c restart.c random.c
    LIBRARIES heapd_static guest_model NEEDS heapd LABELS threads)
# So that a test can pretend that the host's pages are larger.
target_link_options(test_space PRIVATE
    LINKER:--wrap=getpagesize,--defsym=__wrap_getpagesize=pretend_page_size)
