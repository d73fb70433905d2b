/* The configuration file, and the quotas that follow from it. */
#include "daemon/base/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <syslog.h>

#include "tests/support/suite.h"

#define MIB (UINT64_C(1) << 20)

static struct config config, defaults;
static char *folder, *path;
static char error[1024];

static void setup(void)
{
    folder = folder_create();
    path = text_format("%s/heapd.conf", folder);
    config_init(&defaults);
    config = defaults;
}

static void teardown(void)
{
    free(path);
    folder_remove(folder);
}

TEST_FIXTURE(setup, teardown)

static bool load_bytes(const char *bytes, size_t size)
{
    file_write(path, bytes, size);
    return config_load(&config, path, error, sizeof error);
}

static void load(const char *text)
{
    ck_assert_msg(load_bytes(text, strlen(text)), "%s", error);
}

static void assert_refused(const char *bytes, size_t size, const char *message)
{
    struct config before = config;

    ck_assert(!load_bytes(bytes, size));
    ck_assert_msg(strstr(error, path) && strstr(error, message), "%s", error);
    ck_assert_mem_eq(&config, &before, sizeof config);
}

TEST(by_default_a_client_has_64_mib_and_a_user_a_quarter_of_ram)
{
    struct config_quotas quotas = config_quotas_for(&defaults, 1000, NULL, 0);
    struct sysinfo machine;

    ck_assert_int_eq(sysinfo(&machine), 0);
    ck_assert_uint_eq(quotas.client, 64 * MIB);
    ck_assert_uint_eq(quotas.max_client, min_u64(1024 * MIB, quotas.user));
    ck_assert_uint_lt(machine.totalram * machine.mem_unit / 4 - quotas.user, MIB);
}

TEST(the_shipped_file_shows_the_real_defaults)
{
    char *text = file_read(TEST_SOURCE_DIR "/systemd/heapd.conf", NULL);
    int shown = 0;

    load(text);
    ck_assert_mem_eq(&config, &defaults, sizeof config);
    for (char *line = text; (line = strstr(line, "\n#")); line++) {
        if (line[2] >= 'a') {
            line[1] = ' ';
            shown++;
        }
    }
    ck_assert_int_eq(shown, 14);
    load(text);
    ck_assert_mem_eq(&config, &defaults, sizeof config);
    free(text);
}

TEST(every_setting_reaches_its_field)
{
    load("[daemon]\ntotal-quota = 3G\ndecay = 2min\npoll = 0\nlog-level = debug\n"
         "monitor-group = root\nstored-descriptors = 7\n"
         "[quotas]\nclient-quota = 1M\nmax-client-quota = 2M\nuser-quota = 3M\n"
         "[limits]\nconnections = 1\nheaps = 2\nspaces = 3\nnames = 4\nholds = 5\nreserved = 6M\n");

    const struct config expected = {.quotas = {MIB, 2 * MIB, 3 * MIB},
                                    .limits = {1, 2, 3, 4, 5, 6 * MIB},
                                    .total_cap = 3072 * MIB,
                                    .decay_ms = 120000,
                                    .log_level = LOG_DEBUG,
                                    .shared_store = 7};

    ck_assert_mem_eq(&config, &expected, sizeof config);
}

TEST(a_setting_that_is_taken_out_goes_back_to_its_default)
{
    load("[limits]\nheaps = 2\n[user 7]\nuser-quota = 1M\n");
    load("");
    ck_assert_mem_eq(&config, &defaults, sizeof config);
}

static const char *const spellings[] = {
    "\xef\xbb\xbf[daemon]\r\ndecay = 500ms\r\n[user root]\r\nclient-quota = 8M\r\n",
    "\xef\xbb\xbf# comment\n[daemon]\ndecay=500ms\n[user 0]\nclient-quota=0x800000",
    "  [ daemon ]\n\tpoll = 50us\n\tdecay\t=\t500 ms \n\n [user   root]\n  client-quota : 8 MiB\n",
    "[daemon]\ndecay =\u00a0500ms\n[user \"root\"]\nclient-quota = \"8M\"\n",
    "[DAEMON]\nDECAY = 500MS\n[User ROOT]\nClient_Quota = 8mb\n",
    "[daemon] # why\ndecay = 500ms# why\n; why\n[user root];why\nclient-quota = 8M ; why\n",
    "[user root]\nclient-quota = 1M\n[daemon]\ndecay = 500ms\n[user 0]\nclient-quota = 8M\n",
};

TEST_LOOP(line_ends_spacing_case_and_comments_make_no_difference, COUNT_OF(spellings))
{
    struct config expected = defaults;

    expected.decay_ms = 500;
    expected.rules[expected.rule_count++].quotas.client = 8 * MIB;
    load(spellings[_i]);
    ck_assert_mem_eq(&config, &expected, sizeof config);
}

static const struct {
    const char *text, *message;
} mistakes[] = {
    {"[quotas]\n\nclient-quota = 64X\n", "line 3: client-quota: \"64X\" is not a size"},
    {"[quotas]\nclient-quota = 0\n", "line 2: client-quota"},
    {"[quotas]\nclient-quota =\n", "line 2: client-quota"},
    {"[quotas]\nuser-quota = 101%\n", "line 2: user-quota"},
    {"[quotas]\nuser-quota = 1025T\n", "line 2: user-quota"},
    {"[daemon]\ndecay = 2\n", "line 2: decay: \"2\" is not 0 or a time"},
    {"[quotas]\nuser-quota = 25\n", "line 2: user-quota: \"25\" is not a size with a unit"},
    {"[limits]\nreserved = 4096\n", "line 2: reserved"},
    {"[daemon]\npoll = 1s\n", "line 2: poll"},
    {"[daemon]\nlog-level = loud\n", "line 2: log-level"},
    {"[limits]\nheaps = -1\n", "line 2: heaps"},
    {"[limits]\nheeps = 1\nheaps = x\n", "line 2: unknown setting \"heeps\""},
    {"[limits]\nheaps 1\nheeps = 1\n", "line 2: expected [section] or name = value"},
    {"[limits\nheaps = 1\n", "line 1: expected [section]"},
    {"[limits] heaps = 1\n", "line 1: a heading needs a line of its own"},
    {"heaps = 1\n", "line 1: heaps needs a [limits] line"},
    {"[limit]\nheaps = 1\n", "line 2: heaps belongs in [limits], not in [limit] (line 1)"},
    {"[user 7]\nheaps = 1\n", "line 2: heaps belongs in [limits]"},
    {"[user]\nuser-quota = 1M\n", "line 2: user-quota belongs in [quotas]"},
    {"\n[user no-such-user]\nuser-quota = 1M\n", "line 2: \"no-such-user\" is not a known user"},
    {"[group 4294967296]\nuser-quota = 1M\n", "line 1: \"4294967296\" is not a known group"},
    {"[user 000000000000000000000000000000000000000000000007]\nuser-quota = 1M\n",
     "line 1: this heading is too long"},
    {"[limits]\nheaps = \033[2J\n", "line 2: heaps: \"?[2J\""},
    {"# comment\r[limits]\rheaps = 1\r", "line 1: this is not UTF-8 text with LF or CRLF"},
};

TEST_LOOP(the_first_bad_line_is_named_and_the_settings_stay, COUNT_OF(mistakes))
{
    load("[limits]\nheaps = 9\n");
    assert_refused(mistakes[_i].text, strlen(mistakes[_i].text), mistakes[_i].message);
}

TEST(utf_16_is_refused)
{
    assert_refused("\xff\xfe#\0\n\0", 6, "line 1: this is not UTF-8");
}

TEST(a_long_comment_is_fine_and_a_long_value_is_not_cut)
{
    char *comment = text_format("[limits]\n#%01000d\nheaps = 3\n", 0);
    char *value = text_format("[limits]\nheaps = 1%0300d\n", 0);

    load(comment);
    ck_assert_uint_eq(config.limits.heaps, 3);
    assert_refused(value, strlen(value), "line 2: this line is too long");
    free(comment);
    free(value);
}

TEST(a_file_that_cannot_be_read_is_named_with_the_cause)
{
    ck_assert(!config_load(&config, path, error, sizeof error));
    ck_assert_ptr_nonnull(strstr(error, "heapd.conf: No such file"));
    ck_assert(!config_load(&config, folder, error, sizeof error));
    ck_assert_ptr_nonnull(strstr(error, "Is a directory"));
}

TEST(one_rule_too_many_is_refused)
{
    static char text[16384];
    char *end = text;

    for (int uid = 0; uid < CONFIG_MAX_RULES; uid++)
        end += sprintf(end, "[user %d]\nuser-quota = 1M\n", uid);
    load(text);
    sprintf(end, "[group 0]\nuser-quota = 1M\n");
    assert_refused(text, strlen(text), "line 513: more than 256");
}

TEST(each_quota_comes_from_the_user_then_the_best_group_then_the_default)
{
    load("[quotas]\nuser-quota = 100M\n"
         "[group 10]\nclient-quota = 2M\nmax-client-quota = 30M\n"
         "[group 11]\nclient-quota = 3M\nmax-client-quota = 20M\n"
         "[group 12]\nuser-quota = 900M\n"
         "[user 12]\nclient-quota = 1M\n"
         "[user 13]\nclient-quota = 40M\n");

    const gid_t groups[] = {10, 11};
    const struct config_quotas expected[] = {{3 * MIB, 30 * MIB, 100 * MIB},
                                             {MIB, 30 * MIB, 100 * MIB},
                                             {40 * MIB, 40 * MIB, 100 * MIB}};

    for (uid_t i = 0; i < COUNT_OF(expected); i++) {
        struct config_quotas quotas = config_quotas_for(&config, 11 + i, groups, COUNT_OF(groups));

        ck_assert_mem_eq(&quotas, &expected[i], sizeof quotas);
    }
}
