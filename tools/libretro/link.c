#include "tools/libretro/link.h"

#include "client/core/descriptor.h"
#include "tools/libretro/core.h"
#include "tools/libretro/frontend.h"
#include "util/arithmetic.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LEAST_BUDGET = 256 << 20,
    /* A mirrored bank also keeps the tools' writes, and takes less than this many times its size.
     */
    BANK_COST_FACTOR = 3,
    EDITS_AT_ONCE = 1024,
    /* How soon to try again when there is no daemon, and when the daemon has refused. */
    RETRY_MS = 1000,
    RETRY_AFTER_REFUSAL_MS = 30000,
    GOODBYE_MS = 250,
};

struct link {
    heapd_identity identity;
    heapd_hooks hooks;
    char name[256];

    pthread_t thread;
    /* A byte on this socket pair says that there is a new wiring, and its end stops the thread. */
    int bell, ringer;
    _Atomic(struct wiring *) new_wiring;
    sem_t wiring_shown;

    /* The thread's own. */
    struct wiring *wiring;
    heapd_client *client;
    heapd_watch *watch;
    uint64_t quota;
    heapd_mapping *map; /* as the thread last left it */
    size_t map_count;

    pthread_mutex_t lock; /* for the rest */
    heapd_space *space;
    struct shown_bank {
        struct wiring_bank bank; /* with the source that the library has */
        uint32_t handle;
    } banks[WIRING_MAX_BANKS];
    size_t bank_count;
    char news[512];
    bool news_is_fresh, news_is_for_screen;
};

static struct timespec time_after(int ms)
{
    return timespec_of(clock_ns(CLOCK_REALTIME) + (uint64_t)ms * NS_PER_MS);
}

/* ---- The link's thread ---- */

static void news_post(struct link *link, const char *start, const char *end, bool for_screen)
{
    char news[sizeof(link->news)];

    snprintf(news, sizeof(news), "%s%s", start, end);
    if (strcmp(news, link->news) == 0)
        return;
    memcpy(link->news, news, sizeof(news));
    link->news_is_fresh = true;
    link->news_is_for_screen = for_screen;
}

static uint64_t wiring_cost(const struct wiring *wiring)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < wiring->bank_count; i++)
        cost += round_up(wiring->banks[i].size, HEAPD_PAGE_SIZE) *
                (wiring->banks[i].constant ? 1 : BANK_COST_FACTOR);
    return cost;
}

/* A checkpoint fits only a space of its own budget, so budgets come in few sizes. */
static uint64_t budget_for(uint64_t cost)
{
    return cost <= LEAST_BUDGET ? LEAST_BUDGET : UINT64_C(2) << log2_floor(cost - 1);
}

static int client_connect(struct link *link, uint64_t quota)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = quota};

    link->quota = quota;
    return heapd_connect(NULL, &options, &link->client);
}

static int space_open(struct link *link, uint64_t cost)
{
    heapd_space_options options = {.struct_size = sizeof(options),
                                   .profile = HEAPD_PROFILE_CUSTOM,
                                   .flags = HEAPD_SPACE_UNIQUE,
                                   .budget = budget_for(cost),
                                   .identity = &link->identity};
    heapd_space_info info;
    /* A quota of the whole budget leaves room for a later map. */
    int error = client_connect(link, options.budget);

    if (error == HEAPD_E_QUOTA)
        error = client_connect(link, cost);
    if (error || (error = heapd_space_create(link->client, link->name, &options, &link->space)) ||
        (error = heapd_set_hooks(link->space, &link->hooks)) ||
        (error = heapd_watch_space(link->space, &link->watch)) ||
        (error = heapd_space_get_info(link->space, &info)))
        return error;
    news_post(link, "tools find this game in the space ", info.name, true);
    return 0;
}

/* The lock is not held while the daemon is told, so that the game sees at once that it is free. */
static void space_close(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    link->space = NULL;
    link->bank_count = 0;
    pthread_mutex_unlock(&link->lock);
    heapd_disconnect(link->client);
    link->client = NULL;
    link->watch = NULL;
}

/* Banks that the new wiring has too are kept, with the writes that wait in them. */
static int banks_close_unwanted(struct link *link)
{
    static const heapd_edit unmap_all = {.kind = HEAPD_EDIT_UNMAP, .size = UINT64_C(1) << 32};
    bool unmapped = false;
    int error = 0;

    for (size_t i = link->bank_count; !error && i-- > 0;) {
        if (wiring_find_bank(link->wiring, &link->banks[i].bank))
            continue;
        /* A bank keeps its name and its slot for as long as it is mapped. */
        if (!unmapped)
            error = heapd_remap(link->space, &unmap_all, 1);
        unmapped = true;
        if (!error)
            error = heapd_bank_close(link->space, link->banks[i].handle);
        link->banks[i] = link->banks[--link->bank_count];
    }
    return error;
}

static int bank_open(struct link *link, const struct wiring_bank *bank, uint32_t *handle)
{
    heapd_bank made;

    for (size_t i = 0; i < link->bank_count; i++) {
        *handle = link->banks[i].handle;
        if (strcmp(link->banks[i].bank.name, bank->name) == 0)
            return 0;
    }

    int error = heapd_bank_mirror(link->space, bank->name, NULL, bank->size,
                                  bank->constant ? HEAPD_BANK_CONSTANT : 0, &made);
    if (error)
        return error;

    struct shown_bank *shown = &link->banks[link->bank_count++];
    *shown = (struct shown_bank){*bank, made.handle};
    shown->bank.source = NULL;
    *handle = made.handle;
    return 0;
}

/* Each request replaces one range of addresses, so a tool never finds a lasting mapping missing. */
static int map_replace(struct link *link, const uint32_t *handles)
{
    const struct wiring *wiring = link->wiring;
    heapd_edit edits[EDITS_AT_ONCE];
    uint64_t start = 0;
    size_t next = 0;
    int error;

    do {
        size_t count = 1;

        for (; count < EDITS_AT_ONCE && next < wiring->mapping_count; next++) {
            const struct wiring_mapping *mapping = &wiring->mappings[next];
            bool constant = wiring->banks[mapping->bank].constant;

            edits[count++] =
                (heapd_edit){.kind = HEAPD_EDIT_MAP,
                             .address = (uint32_t)mapping->address,
                             .size = mapping->size,
                             .permissions = HEAPD_PERM_READ | (constant ? 0 : HEAPD_PERM_WRITE),
                             .bank = handles[mapping->bank],
                             .bank_offset = mapping->offset};
        }

        uint64_t end =
            next < wiring->mapping_count ? wiring->mappings[next].address : UINT64_C(1) << 32;
        edits[0] =
            (heapd_edit){.kind = HEAPD_EDIT_UNMAP, .address = (uint32_t)start, .size = end - start};
        error = heapd_remap(link->space, edits, count);
        start = end;
    } while (!error && next < wiring->mapping_count);
    return error;
}

static int space_reshape(struct link *link)
{
    uint32_t handles[WIRING_MAX_BANKS];
    int error = banks_close_unwanted(link);

    for (size_t i = 0; !error && i < link->wiring->bank_count; i++)
        error = bank_open(link, &link->wiring->banks[i], &handles[i]);
    if (error || (error = map_replace(link, handles)))
        return error;
    free(link->map);
    link->map = NULL;
    return heapd_space_maps(link->space, &link->map, &link->map_count);
}

/* Returns how long to wait before trying again, or -1 after a success. */
static int wiring_publish(struct link *link)
{
    uint64_t cost = wiring_cost(link->wiring);

    if (link->quota && cost > link->quota)
        space_close(link);
    pthread_mutex_lock(&link->lock);

    int error = link->space ? 0 : space_open(link, cost);
    if (!error)
        error = space_reshape(link);

    bool is_absent = error == HEAPD_E_NO_DAEMON || error == HEAPD_E_GONE;
    if (error) {
        link->space = NULL;
        news_post(link, "the game plays without tools: ", heapd_last_message(), !is_absent);
    }
    pthread_mutex_unlock(&link->lock);
    if (!error)
        return -1;
    space_close(link);
    return is_absent ? RETRY_MS : RETRY_AFTER_REFUSAL_MS;
}

static bool map_is_intact(const struct link *link)
{
    heapd_mapping *map = NULL;
    size_t count = 0;
    bool intact = heapd_space_maps(link->space, &map, &count) == 0 && count == link->map_count;

    for (size_t i = 0; intact && i < count; i++)
        intact = map[i].address == link->map[i].address && map[i].size == link->map[i].size &&
                 map[i].offset == link->map[i].offset;
    free(map);
    return intact;
}

/* Closes a space that has gone. Returns whether a restore has brought back an older map. */
static bool events_take(struct link *link)
{
    int error = heapd_watch_wait(link->watch, 0);
    unsigned events = heapd_space_events(link->space);

    if ((error && error != HEAPD_E_TIMEOUT) || events & HEAPD_EVENT_END)
        space_close(link);
    return link->client && events & HEAPD_EVENT_RESTORE && !map_is_intact(link);
}

static void link_destroy(struct link *link)
{
    close(link->bell);
    sem_destroy(&link->wiring_shown);
    free(link->map);
    free(link->new_wiring);
    free(link->wiring);
    free(link);
}

static void *link_keep(void *context)
{
    struct link *link = context;

    for (int retry_ms = -1;;) {
        struct pollfd ready[] = {{link->bell, POLLIN, 0},
                                 {link->watch ? heapd_watch_fd(link->watch) : -1, POLLIN, 0}};
        char ring;

        poll(ready, COUNT_OF(ready), retry_ms);
        if (ready[0].revents && read(link->bell, &ring, 1) <= 0)
            break;

        bool map_is_old = ready[1].revents && events_take(link);
        struct wiring *wiring = atomic_exchange(&link->new_wiring, NULL);
        if (wiring) {
            free(link->wiring);
            link->wiring = wiring;
        }
        if (link->wiring && (wiring || map_is_old || !link->client))
            retry_ms = wiring_publish(link);
        if (wiring)
            sem_post(&link->wiring_shown);
    }
    space_close(link);
    link_destroy(link);
    return NULL;
}

/* ---- The game's thread ---- */

/* Signals are the frontend's business, so the thread takes none. */
static int thread_start(struct link *link)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = pthread_create(&link->thread, NULL, link_keep, link);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

struct link *link_new(const heapd_identity *identity, const heapd_hooks *hooks)
{
    /* mGBA closes standard input when it loads a Game Boy game. */
    RESERVE_STANDARD_STREAMS;
    const char *name = getenv("HEAPD_SPACE");
    struct link *link = malloc(sizeof(*link));
    int ends[2];

    if (!link || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        free(link);
        return NULL;
    }
    *link = (struct link){.identity = *identity,
                          .hooks = *hooks,
                          .bell = ends[0],
                          .ringer = ends[1],
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(link->name, sizeof(link->name), "%s", name && name[0] ? name : "game");
    sem_init(&link->wiring_shown, 0, 0);

    int error = thread_start(link);
    if (!error)
        return link;
    close(link->ringer);
    link_destroy(link);
    errno = error;
    return NULL;
}

void link_free(struct link *link)
{
    struct timespec deadline = time_after(GOODBYE_MS);
    pthread_t thread = link->thread;
    int ringer = link->ringer;

    /* From here on the thread may free the link at any moment. */
    shutdown(ringer, SHUT_WR);
    close(ringer);
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        core_pin_bridge();
        pthread_detach(thread);
    }
}

void link_show(struct link *link, const struct wiring *wiring, int wait_ms)
{
    struct timespec deadline = time_after(wait_ms);
    struct wiring *copy = malloc(sizeof(*copy));

    if (!copy)
        return;
    *copy = *wiring;
    while (sem_trywait(&link->wiring_shown) == 0)
        continue;

    /* If the thread has not even taken the previous wiring, it is stuck, and has been rung. */
    struct wiring *untaken = atomic_exchange(&link->new_wiring, copy);
    if (!untaken && send(link->ringer, "", 1, MSG_NOSIGNAL) == 1)
        sem_timedwait(&link->wiring_shown, &deadline);
    free(untaken);
}

bool link_borrow(struct link *link, heapd_space **space)
{
    if (pthread_mutex_trylock(&link->lock) != 0)
        return false;
    if (link->news_is_fresh)
        frontend_say(link->news, link->news_is_for_screen);
    link->news_is_fresh = false;
    *space = link->space;
    return true;
}

void link_return(struct link *link)
{
    pthread_mutex_unlock(&link->lock);
}

void link_point_banks(struct link *link, const struct wiring *wiring)
{
    for (size_t i = 0; i < link->bank_count; i++) {
        struct shown_bank *shown = &link->banks[i];
        const struct wiring_bank *present = wiring_find_bank(wiring, &shown->bank);
        unsigned char *source = present ? present->source : NULL;

        if (source != shown->bank.source)
            heapd_bank_move(link->space, shown->handle, source);
        shown->bank.source = source;
    }
}
