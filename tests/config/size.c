/* Sizes as people type and read them. */
#include "util/size.h"
#include "tests/support/suite.h"

static const struct {
    const char *text;
    uint64_t size;
} sizes[] = {
    {"0", 0},
    {"010", 10},
    {"512B", 512},
    {"64K", 65536},
    {"64kb", 65536},
    {"64MiB", 67108864},
    {"64 mib", 67108864},
    {"64Mi", 67108864},
    {"4g", 4294967296},
    {"1T", 1099511627776},
    {"0x1B", 27},
    {"0XfFk", 261120},
    {"1.5G", 1610612736},
    {"0.1K", 102},
    {"18446744073709551615", UINT64_MAX},
};

TEST(a_size_may_have_any_unit_in_any_case)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t size;

        ck_assert_msg(size_parse(sizes[i].text, &size), "%s", sizes[i].text);
        ck_assert_uint_eq(size, sizes[i].size);
    }
}

TEST(anything_else_is_refused_and_sets_nothing)
{
    static const char *const texts[] = {"",
                                        "K",
                                        "-1",
                                        "+1",
                                        " 1",
                                        "0x",
                                        "1.5",
                                        "1.K",
                                        "0x1.8K",
                                        "1,5G",
                                        "64X",
                                        "64MM",
                                        "64iB",
                                        "64M 1",
                                        "1e3",
                                        "16777216T",
                                        "18446744073709551616"};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t size = 7;

        ck_assert_msg(!size_parse(texts[i], &size), "%s", texts[i]);
        ck_assert_uint_eq(size, 7);
    }
}

TEST(a_number_has_no_unit)
{
    uint64_t number;

    ck_assert(!number_parse("4K", &number));
    ck_assert(number_parse("0x08000000", &number));
    ck_assert_uint_eq(number, 134217728);
}

TEST(a_size_is_never_shown_larger_than_it_is)
{
    const struct size_text shown[] = {size_format(0), size_format(1023), size_format(64 << 20),
                                      size_format((64 << 20) - 1), size_format(UINT64_MAX)};

    ck_assert_str_eq(shown[0].text, "0 B");
    ck_assert_str_eq(shown[1].text, "1023 B");
    ck_assert_str_eq(shown[2].text, "64 MiB");
    ck_assert_str_eq(shown[3].text, "63.9 MiB");
    ck_assert_str_eq(shown[4].text, "15.9 EiB");
}
