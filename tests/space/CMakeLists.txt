file(GLOB sources CONFIGURE_DEPENDS *.c)
heapd_add_test(space ${sources} LIBRARIES guest_model NEEDS heapd LABELS threads)
# So that a test can pretend that the host's pages are larger.
target_link_options(test_space PRIVATE
    LINKER:--wrap=getpagesize,--defsym=__wrap_getpagesize=pretend_page_size)
