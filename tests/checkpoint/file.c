/* Checkpoint files: whole, damaged, lying, and from the first release. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/checkpoint/format.h"
#include "tests/checkpoint/game.h"

enum {
    RECORD = 4 + PAGE,
    ROOM = 1 << 20
};

static char *path;
static char *bytes; /* of the file at `path` as it was written */
static size_t size;

static void file_start(void)
{
    game_start();
    path = text_format("%s/saved", server->folder);
    OK(heapd_write(game.space, HEAP + PAGE - 3, "across", 6));
    OK(heapd_patch(game.space, TEXT, "code", 4));
    strcpy(game.blob, "registers");
    OK(heapd_frame(game.space));

    heapd_checkpoint *checkpoint = save(NULL);

    OK(heapd_checkpoint_write_file(checkpoint, path));
    heapd_checkpoint_free(checkpoint);
    bytes = file_read(path, &size);
}

static void file_stop(void)
{
    free(bytes);
    free(path);
    game_stop();
}

TEST_FIXTURE(file_start, file_stop)

/* What reading a file of these bytes returns. */
static int read_result(const void *contents, size_t contents_size)
{
    heapd_checkpoint *checkpoint = NULL;

    unlink(path);
    file_write(path, contents, contents_size);

    int result = heapd_checkpoint_read_file(path, &checkpoint);

    REQUIRE((result == 0) == (checkpoint != NULL));
    heapd_checkpoint_free(checkpoint);
    return result;
}

/* version1.checkpoint is the file that file_start writes, as the first release wrote it. Never
 * replace it: every release must open it. */
TEST_LOOP(a_file_restores_the_guest_that_was_saved, 2)
{
    const char *source = _i == 0 ? path : TEST_SOURCE_DIR "/tests/checkpoint/version1.checkpoint";
    uint64_t saved = space_digest(game.space);
    heapd_checkpoint *checkpoint = NULL;

    game.blob[0] = '\0';
    OK(heapd_patch(game.space, TEXT, "nops", 4));
    ck_assert_uint_eq(control(game.space, HEAPD_OP_FREE, HEAP, HEAP_PAGES, 0), 0);
    OK(heapd_checkpoint_read_file(source, &checkpoint));
    ck_assert_uint_eq(info_of(checkpoint).frame, 1);
    OK(heapd_checkpoint_restore(game.space, checkpoint, -1));
    ck_assert_uint_eq(space_digest(game.space), saved);
    ck_assert_str_eq(game.blob, "registers");
    ck_assert_uint_lt(size, PAGE);
    heapd_checkpoint_free(checkpoint);
}

TEST(a_file_holds_the_pages_that_its_checkpoint_shared)
{
    static unsigned char noise[HEAP_PAGES * PAGE];
    struct rng rng = rng_seed(0);
    heapd_checkpoint *loaded = NULL;

    rng_fill(&rng, noise, sizeof noise);
    OK(heapd_write(game.space, HEAP, noise, sizeof noise));

    heapd_checkpoint *base = save(NULL);
    heapd_checkpoint *same = save(base);

    OK(heapd_checkpoint_write_file(same, path));
    OK(heapd_checkpoint_read_file(path, &loaded));
    ck_assert_uint_eq(checkpoint_digest(loaded), space_digest(game.space));
    heapd_checkpoint_free(loaded);
    heapd_checkpoint_free(same);
    heapd_checkpoint_free(base);
}

TEST(any_flipped_bit_cut_or_addition_is_refused)
{
    for (size_t i = 0; i < size; i++) {
        bool in_version = i >= 8 && i < sizeof(struct packed_preamble);

        bytes[i] ^= (char)(1 << i % 8);
        ck_assert_int_eq(read_result(bytes, size), in_version ? HEAPD_E_VERSION : HEAPD_E_FORMAT);
        bytes[i] ^= (char)(1 << i % 8);
        ck_assert_int_eq(read_result(bytes, i), HEAPD_E_FORMAT);
    }
    ck_assert_int_eq(read_result(bytes, size + 1), HEAPD_E_FORMAT);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), path));
    OK(read_result(bytes, size));
}

/* The file's contents, to be changed and sealed again with a checksum that is right. */
static struct {
    struct checkpoint_header header;
    heapd_identity identity;
    unsigned char rest[ROOM];
} plain;
static size_t plain_size;

static void plain_load(void)
{
    size_t start = sizeof(struct packed_preamble);

    plain_size = ZSTD_decompress(&plain, sizeof plain, bytes + start, size - start - 8);
    REQUIRE(!ZSTD_isError(plain_size));
}

/* `slack` bytes are added to the compressed data, or cut from it. */
static int plain_result(int slack)
{
    static unsigned char sealed[ROOM];
    size_t end = sizeof(struct packed_preamble);

    memcpy(sealed, bytes, end);
    end += ZSTD_compress(sealed + end, ROOM / 2, &plain, plain_size, 1) + (size_t)slack;

    uint64_t checksum = XXH64(sealed, end, 0);

    memcpy(sealed + end, &checksum, sizeof checksum);
    return read_result(sealed, end + sizeof checksum);
}

/* A change to the contents is refused, for this cause. */
#define ASSERT_LIE(change, cause)                                                                  \
    do {                                                                                           \
        plain_load();                                                                              \
        change;                                                                                    \
        ck_assert_int_eq(plain_result(0), HEAPD_E_FORMAT);                                         \
        ck_assert_msg(strstr(heapd_last_message(), cause), "%s", heapd_last_message());            \
    } while (0)

TEST(a_file_that_lies_under_a_right_checksum_is_refused)
{
    plain_load();
    OK(plain_result(0));
    ck_assert_int_eq(plain_result(-1), HEAPD_E_FORMAT);
    ck_assert_int_eq(plain_result(1), HEAPD_E_FORMAT);

    unsigned char *last_record = (unsigned char *)&plain + plain_size - RECORD;

    ASSERT_LIE(plain.header.state_size = UINT32_MAX, "larger than");
    ASSERT_LIE(plain.header.blob_size = UINT32_MAX, "larger than");
    ASSERT_LIE(plain.header.blob_size = HEAPD_MAX_BLOB, "less than");
    ASSERT_LIE(plain.header.page_count = UINT64_MAX, "less than");
    ASSERT_LIE(plain.header.page_count--, "more than");
    ASSERT_LIE(plain.header.state_size = 0, "");
    ASSERT_LIE(plain.identity.cpu[0] = '\033', "identity");
    ASSERT_LIE(memset(last_record, 0xff, 4), "outside");
    ASSERT_LIE(memcpy(last_record, last_record - RECORD, 4), "out of order");
}

TEST(any_state_in_a_file_is_either_refused_or_sound)
{
    struct rng rng = rng_seed(0);
    int refused = 0;

    for (int round = 0; round < 500; round++) {
        heapd_checkpoint *checkpoint = NULL;
        uint64_t before = space_digest(game.space);

        plain_load();
        plain.rest[rng_below(&rng, plain.header.state_size)] ^= (uint8_t)(1 << rng_below(&rng, 8));
        if (plain_result(0) == 0)
            OK(heapd_checkpoint_read_file(path, &checkpoint));
        if (checkpoint && heapd_checkpoint_restore(game.space, checkpoint, -1) == 0) {
            ck_assert_uint_eq(space_digest(game.space), checkpoint_digest(checkpoint));
        } else {
            ck_assert_uint_eq(space_digest(game.space), before);
            refused++;
        }
        heapd_checkpoint_free(checkpoint);
    }
    ck_assert_int_gt(refused, 0);
}

TEST(a_write_that_fails_leaves_the_old_file_and_nothing_else)
{
    heapd_checkpoint *checkpoint = save(NULL);
    char *pattern = text_format("%s*", path);
    struct rlimit limit;
    glob_t found;

    REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size / 2, limit.rlim_max}) == 0);

    int result = heapd_checkpoint_write_file(checkpoint, path);

    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0 && glob(pattern, 0, NULL, &found) == 0);
    ck_assert_int_eq(result, HEAPD_E_SYSTEM);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "File too large"));
    ck_assert_uint_eq(found.gl_pathc, 1);

    char *kept = file_read(path, NULL);

    ck_assert_mem_eq(kept, bytes, size);
    free(kept);
    globfree(&found);
    free(pattern);
    heapd_checkpoint_free(checkpoint);
}

TEST(only_regular_files_are_read_or_replaced)
{
    heapd_checkpoint *checkpoint = save(NULL);
    heapd_checkpoint *none = NULL;

    REQUIRE(unlink(path) == 0);
    ck_assert_int_eq(heapd_checkpoint_read_file(path, &none), HEAPD_E_NOT_FOUND);
    REQUIRE(mkfifo(path, 0600) == 0);
    ck_assert_int_eq(heapd_checkpoint_read_file(path, &none), HEAPD_E_FORMAT);
    ck_assert_int_eq(heapd_checkpoint_write_file(checkpoint, path), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_checkpoint_read_file(server->folder, &none), HEAPD_E_FORMAT);
    heapd_checkpoint_free(checkpoint);
}
