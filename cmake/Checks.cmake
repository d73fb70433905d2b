# Warnings, sanitizers and fuzzing instrumentation, for everything in the tree.

option(HEAPD_WERROR "Treat warnings as errors" OFF)
option(HEAPD_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
set(HEAPD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

# Assertions stay on in every build: a daemon that stops loses nothing, one that limps on might.
add_compile_options(-Wall -Wextra -Wconversion -UNDEBUG)
if(HEAPD_WERROR)
    add_compile_options(-Werror)
endif()
if(HEAPD_SANITIZE)
    add_compile_options(-fsanitize=${HEAPD_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${HEAPD_SANITIZE})
endif()
if(HEAPD_SANITIZE MATCHES thread)
    # Our fences order accesses between processes, which TSan does not watch anyway.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
if(HEAPD_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()
