/* The parts of heapctl that a healthy daemon cannot exercise: hostile text, damaged data, and
 * latencies whose percentiles are known. */
#include <locale.h>
#include <stdlib.h>

#include "tests/support/suite.h"
#include "tools/bench/actor.h"

static char *text_answered(bool json, const char *text)
{
    char *printed;
    size_t size;
    FILE *out = open_memstream(&printed, &size);
    struct answer *answer = answer_new(out, json);

    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    answer_text(answer, "name", text);
    answer_send(answer);
    answer_free(answer);
    fclose(out);
    return printed;
}

/* Escape, the C1 form of it, a right-to-left override, a stray byte, and two honest characters. */
static const char hostile[] =
    "\033[2J\xc2\x9b\xe2\x80\xae\xff</script>\"\n\xc3\xa9\xf0\x9f\x98\x80";

TEST(people_see_control_characters_spelled_out)
{
    char *printed = text_answered(false, hostile);

    ck_assert_str_eq(printed, "name  \\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\\xff</script>\"\\x0a"
                              "\xc3\xa9\xf0\x9f\x98\x80\n");
    free(printed);
}

TEST(json_is_ascii_and_cannot_end_a_script_element)
{
    char *printed = text_answered(true, hostile);

    ck_assert_str_eq(printed, "{\"name\":\"\\u001b[2J\\u009b\\u202e\\ufffd\\u003c/script>\\\""
                              "\\u000a\\u00e9\\ud83d\\ude00\",\"ok\":true}\n");
    free(printed);
}

TEST(percentiles_are_at_most_one_percent_too_high)
{
    static struct tally halves[2];
    static const double parts[] = {0.00005, 0.5, 0.99, 0.999, 1};

    for (uint64_t latency = 1; latency <= 1000000; latency++)
        tally_latency(&halves[latency % 2], latency);
    tally_merge(&halves[1], &halves[0]);
    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
        uint64_t exact = (uint64_t)(parts[i] * 1e6);

        ck_assert_uint_ge(tally_percentile(&halves[1], parts[i]), exact);
        ck_assert_uint_le(tally_percentile(&halves[1], parts[i]), exact + exact / 100);
    }
    ck_assert_uint_eq(halves[1].max_ns, 1000000);
}

/* Flips a bit at `offset` of a stamped block, and tells whether the check noticed. */
static bool damage_is_noticed(bool check_all, uint32_t size, size_t offset)
{
    static struct tally tally;
    const struct plan plan = {.check_all = check_all};
    struct actor actor = {.plan = &plan, .tally = &tally};
    struct kept_block block = {.size = size};
    unsigned char payload[64];

    tally.damaged = 0;
    actor_stamp(&actor, &block, payload);
    actor_check(&actor, &block, payload);
    ck_assert_uint_eq(tally_errors(&tally), 0);
    payload[offset] ^= 1;
    actor_check(&actor, &block, payload);
    return tally_errors(&tally) == 1;
}

TEST(the_load_tester_notices_damaged_data)
{
    ck_assert(damage_is_noticed(false, 1, 0));
    ck_assert(damage_is_noticed(false, 64, 0));
    ck_assert(damage_is_noticed(false, 64, 63));
    ck_assert(!damage_is_noticed(false, 64, 30));
    ck_assert(damage_is_noticed(true, 64, 30));
}
