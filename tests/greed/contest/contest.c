/* Each user is a child process, which says through shared memory how far it has got. */
#include "tests/greed/contest/contest.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/greed/contest/modest.h"

enum {
    FIRST_GREEDY_UID = 61001,
    MODEST_UID = 61003,
    GREEDY_USERS = 2,
    MODEST_USERS = 2,
    USERS = GREEDY_USERS + MODEST_USERS,
    PAUSE_US = 1000
};

static struct board {
    struct modest_tally modest[MODEST_USERS];
    _Atomic unsigned sated, checked; /* greedy users */
    _Atomic bool has_crashed;
} * board;

static pid_t users[USERS];

static _Noreturn void greedy_user_play(greed_fn *greed, unsigned number)
{
    struct greedy greedy;

    greedy_init(&greedy, number);
    greed(&greedy);
    greedy_make_noise(&greedy);
    greedy_check(&greedy);
    board->sated++;
    while (!board->has_crashed)
        sleep_us(PAUSE_US);
    greedy_check(&greedy);
    board->checked++;
    for (;;)
        pause();
}

/* Returns true in the child. */
static bool user_start(size_t index, uid_t uid)
{
    users[index] = process_fork();
    if (users[index] == 0) {
        process_raise_descriptor_limit();
        process_become(uid, 0);
    }
    return users[index] == 0;
}

/* Sleeps for a moment. A user who has ended has said why. */
static void users_watch(void)
{
    for (size_t i = 0; i < USERS; i++)
        if (users[i] && process_has_ended(users[i]))
            test_fail("a %s user's program has failed", i < MODEST_USERS ? "modest" : "greedy");
    sleep_us(PAUSE_US);
}

/* Waits until each modest user has done a whole round. */
static void modest_users_await(void)
{
    for (size_t i = 0; i < MODEST_USERS; i++)
        for (uint64_t enough = board->modest[i].rounds + 2; board->modest[i].rounds < enough;)
            users_watch();
}

static void longest_wait_collect(struct contest_result *result)
{
    modest_users_await();
    for (size_t i = 0; i < MODEST_USERS; i++) {
        uint64_t longest = atomic_exchange(&board->modest[i].longest_wait_ns, 0);

        if (longest > result->longest_wait_ns)
            *result =
                (struct contest_result){longest, board->modest[i].slowest_call, !users[USERS - 1]};
    }
}

static bool residents_are_within_caps(heapd_client *root)
{
    const heapd_listing *listing = listing_of(root);

    for (size_t i = 0; i < listing->user_count; i++)
        if (listing->users[i].resident > listing->users[i].cap / 4 * 5)
            return false;
    return true;
}

static void users_end(size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        REQUIRE(process_kill(users[i]) == 128 + SIGKILL);
        users[i] = 0;
    }
}

struct contest_result contest_hold(greed_fn *greed)
{
    struct contest_result result = {0};

    board = process_shared_memory(sizeof(*board));
    for (unsigned i = 0; i < MODEST_USERS; i++)
        if (user_start(i, i ? MODEST_UID : 0))
            modest_work(&board->modest[i]);
    modest_users_await();
    for (unsigned i = 0; i < GREEDY_USERS; i++)
        if (user_start(MODEST_USERS + i, FIRST_GREEDY_UID + i))
            greedy_user_play(greed, i);
    while (board->sated < GREEDY_USERS)
        users_watch();

    heapd_client *root = client_new();
    WAIT_UNTIL(residents_are_within_caps(root));
    heapd_disconnect(root);
    longest_wait_collect(&result);

    server_crash();
    board->has_crashed = true;
    while (board->checked < GREEDY_USERS)
        users_watch();
    longest_wait_collect(&(struct contest_result){0});

    /* Tearing down what they had must not hold up the others either. */
    users_end(MODEST_USERS, USERS);
    longest_wait_collect(&result);
    users_end(0, MODEST_USERS);
    munmap(board, sizeof(*board));
    return result;
}
