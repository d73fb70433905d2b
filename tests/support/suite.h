/* Check tests that register themselves. Linking test_support supplies main().
 *
 *     TEST_FIXTURE(setup, teardown)
 *
 *     TEST(a_stale_ref_is_refused)
 *     {
 *         ck_assert_int_eq(heapd_hold(heap, stale, NULL, NULL), HEAPD_E_STALE);
 *     }
 *
 * Each test runs in a process of its own. `PROGRAM WORD` runs the tests whose name or file contains
 * WORD, and CK_FORK=no suits a debugger.
 */
#pragma once

#include <check.h>
#include <unistd.h>

#include "tests/support/support.h"

#define TEST(name) TEST_LOOP(name, 1)

/* Runs `count` times, with `_i` counting from 0. */
#define TEST_LOOP(name, count) TEST_REGISTERED(name, count, NULL)

/* Unless the condition holds at the program's start, the test is reported as skipped, for want of
 * `need`. A program that skips all of its tests exits with 77, so that CTest says so too. */
#define TEST_IF(name, condition, need) TEST_REGISTERED(name, 1, (condition) ? NULL : (need))
#define TEST_AS_ROOT(name) TEST_IF(name, geteuid() == 0, "root")

#define TEST_REGISTERED(name, count, lack)                                                         \
    static const TTest *name;                                                                      \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        suite_register_test(__FILE__, name, (int)(count), lack);                                   \
    }                                                                                              \
    START_TEST(name)

/* Runs round every test of this file, in the test's process. Either function may be NULL. */
#define TEST_FIXTURE(setup, teardown)                                                              \
    __attribute__((constructor)) static void fixture_register(void)                                \
    {                                                                                              \
        suite_register_fixture(__FILE__, setup, teardown);                                         \
    }

void suite_register_test(const char *file, const TTest *test, int count, const char *lack);
void suite_register_fixture(const char *file, SFun setup, SFun teardown);
