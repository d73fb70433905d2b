/* The service manager's descriptor store. systemd reads all that a process has sent before it
 * handles the process's death, so storing needs no wait for an answer. */
#include "daemon/state/store.h"

#include "daemon/base/log.h"
#include "daemon/state/bundle.h"
#include "util/size.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <uv.h>

#define BUNDLE_KIND "bundle"

struct stored_bundle {
    struct bundle members;
    struct stored_name name; /* empty while it is not in the store */
    bool is_stale;           /* the store's copy has members that have left */
    LIST_ENTRY(stored_bundle) link;
};

struct passed {
    struct stored_name name;
    int descriptor;               /* -1 once claimed */
    struct stored_bundle *bundle; /* that it came in, or NULL */
};

static struct passed *passed;
static size_t passed_count;
static LIST_HEAD(, stored_bundle) bundles;
static uv_idle_t refresh_idle;
static bool present, bundles_leases;
static uint64_t stored, capacity = UINT64_MAX;

static struct stored_name name_of(const char *kind, uint32_t key)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
    struct stored_name name = {{kind[0]}};

    for (int i = 1; i <= STORE_KEY_BITS / 6; i++, key /= 64)
        name.text[i] = digits[key % 64];
    return name;
}

static int passed_compare(const void *a, const void *b)
{
    return strcmp(((const struct stored_name *)a)->text, ((const struct stored_name *)b)->text);
}

static bool passed_add(struct stored_name name, int descriptor, struct stored_bundle *bundle)
{
    /* The array doubles whenever its length reaches a power of two. */
    if ((passed_count & (passed_count - 1)) == 0) {
        struct passed *larger = realloc(passed, 2 * (passed_count + 1) * sizeof(*passed));

        if (!larger)
            return false;
        passed = larger;
    }
    passed[passed_count++] = (struct passed){name, descriptor, bundle};
    return true;
}

/* Its members count as passed, and rejoin it as they are claimed. */
static bool passed_add_bundle(struct stored_name name, int socket)
{
    struct stored_bundle *bundle = calloc(1, sizeof(*bundle));
    struct bundle members;

    if (!bundle)
        return false;
    bundle->name = name;
    bundle->is_stale = true;
    LIST_INSERT_HEAD(&bundles, bundle, link);
    stored++;
    if (!bundle_unpack(socket, &members))
        return false;
    for (size_t i = 0; i < members.count; i++)
        if (!passed_add(members.names[i], members.descriptors[i], bundle))
            return false;
    return close(socket) == 0;
}

bool store_init(void)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    const char *size = getenv("FDSTORE");
    /* The entry that names nothing gives the searches an array even on a first start. */
    bool listed = count >= 0 && passed_add((struct stored_name){""}, -1, NULL);

    for (int i = 0; i < count; i++) {
        struct stored_name name;
        int descriptor = SD_LISTEN_FDS_START + i;

        snprintf(name.text, sizeof(name.text), "%.7s", names[i]);
        free(names[i]);
        listed = listed && (sd_is_socket_unix(descriptor, SOCK_SEQPACKET, 0, NULL, 0) > 0
                                ? passed_add_bundle(name, descriptor)
                                : passed_add(name, descriptor, NULL));
    }
    free(names);
    if (count < 0)
        errno = -count;
    if (!listed)
        return refuse_errno("take over its descriptors");
    qsort(passed, passed_count, sizeof(*passed), passed_compare);

    uv_idle_init(uv_default_loop(), &refresh_idle);
    if (size)
        number_parse(size, &capacity);
    present = getenv("NOTIFY_SOCKET") && capacity > 0;
    return true;
}

bool store_is_present(void)
{
    return present;
}

uint64_t store_capacity(void)
{
    return capacity;
}

void store_bundle_leases(void)
{
    bundles_leases = true;
}

static bool store_add(struct stored_name name, int descriptor)
{
    char message[64];

    /* A full store would drop the descriptor without a word. */
    if (stored >= capacity)
        return refuse(HEAPD__ERROR__LIMIT,
                      "the descriptor store is full (%" PRIu64 "), so this would not survive a "
                      "restart; close some clients or heaps",
                      capacity);

    snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name.text);
    int result = sd_pid_notify_with_fds(0, false, message, &descriptor, 1);
    if (result < 0) {
        errno = -result;
        return refuse_errno("store a descriptor");
    }
    stored++;
    return true;
}

/* One that could not be removed takes its place until the next start. */
static void store_remove(struct stored_name name)
{
    char message[64];

    snprintf(message, sizeof(message), "FDSTOREREMOVE=1\nFDNAME=%s", name.text);
    stored -= sd_notify(false, message) > 0;
}

static struct stored_name bundle_name_new(void)
{
    static uint32_t key;
    struct stored_name name;
    const struct stored_bundle *other;

    do {
        name = name_of(BUNDLE_KIND, key++);
        LIST_FOREACH (other, &bundles, link)
            if (strcmp(other->name.text, name.text) == 0)
                break;
    } while (other);
    return name;
}

/* Replaces what the store has of the bundle with its present members, and frees it if it has none.
 */
static bool bundle_store(struct stored_bundle *bundle)
{
    struct stored_name name = bundle_name_new();

    if (bundle->members.count > 0) {
        int socket = bundle_pack(&bundle->members);

        if (socket < 0)
            return refuse_errno("bundle its descriptors");

        bool added = store_add(name, socket);
        close(socket);
        if (!added)
            return false;
    }
    if (bundle->name.text[0])
        store_remove(bundle->name);
    bundle->name = name;
    bundle->is_stale = false;
    if (bundle->members.count == 0) {
        LIST_REMOVE(bundle, link);
        free(bundle);
    }
    return true;
}

/* Many leases can end at once, so this is done once for them all. */
static void bundles_refresh(uv_idle_t *idle)
{
    for (struct stored_bundle *bundle = LIST_FIRST(&bundles), *next; bundle; bundle = next) {
        next = LIST_NEXT(bundle, link);
        if (bundle->is_stale)
            bundle_store(bundle);
    }
    uv_idle_stop(idle);
}

static void bundle_join(struct stored_bundle *bundle, struct stored_name name, int descriptor)
{
    bundle->members.names[bundle->members.count] = name;
    bundle->members.descriptors[bundle->members.count++] = descriptor;
}

static bool bundles_add(struct stored_name name, int descriptor)
{
    struct stored_bundle *bundle;

    /* A member that has left may have had the same name. */
    bundles_refresh(&refresh_idle);
    LIST_FOREACH (bundle, &bundles, link)
        if (bundle->members.count < BUNDLE_SIZE)
            break;
    if (!bundle) {
        bundle = calloc(1, sizeof(*bundle));
        if (!bundle)
            return refuse_errno("bundle its descriptors");
        LIST_INSERT_HEAD(&bundles, bundle, link);
    }
    bundle_join(bundle, name, descriptor);
    if (bundle_store(bundle))
        return true;
    bundle->members.count--;
    return false;
}

/* False if no bundle has it. */
static bool bundles_remove(struct stored_name name)
{
    struct stored_bundle *bundle;

    LIST_FOREACH (bundle, &bundles, link) {
        struct bundle *members = &bundle->members;

        for (size_t i = 0; i < members->count; i++) {
            if (strcmp(members->names[i].text, name.text) != 0)
                continue;
            members->names[i] = members->names[--members->count];
            members->descriptors[i] = members->descriptors[members->count];
            bundle->is_stale = true;
            uv_idle_start(&refresh_idle, bundles_refresh);
            return true;
        }
    }
    return false;
}

bool store_keep(const char *kind, uint32_t key, int descriptor)
{
    if (!present)
        return true;
    return bundles_leases && strcmp(kind, "lease") == 0
               ? bundles_add(name_of(kind, key), descriptor)
               : store_add(name_of(kind, key), descriptor);
}

void store_forget(const char *kind, uint32_t key)
{
    if (present && !bundles_remove(name_of(kind, key)))
        store_remove(name_of(kind, key));
}

static int passed_claim(struct passed *entry)
{
    int descriptor = entry->descriptor;

    entry->descriptor = -1;
    return descriptor;
}

int store_claim_listener(void)
{
    for (size_t i = 0; i < passed_count; i++)
        if (sd_is_socket_unix(passed[i].descriptor, SOCK_STREAM, 1, NULL, 0) > 0)
            return passed_claim(&passed[i]);
    return -1;
}

static struct passed *passed_find(const char *kind, uint32_t key)
{
    struct stored_name name = name_of(kind, key);

    return bsearch(&name, passed, passed_count, sizeof(*passed), passed_compare);
}

int store_find(const char *kind, uint32_t key)
{
    const struct passed *entry = passed_find(kind, key);

    return entry ? entry->descriptor : -1;
}

int store_claim(const char *kind, uint32_t key)
{
    struct passed *entry = passed_find(kind, key);

    if (!entry)
        return -1;
    if (entry->bundle)
        bundle_join(entry->bundle, entry->name, entry->descriptor);
    else
        stored++;
    return passed_claim(entry);
}

/* A daemon that was killed while it replaced a bundle has left its members twice. Only one of each
 * is claimed, so storing every bundle again also mends that. */
void store_forget_unclaimed(void)
{
    for (size_t i = 0; i < passed_count; i++) {
        if (passed[i].descriptor < 0)
            continue;
        if (!passed[i].bundle) {
            stored++;
            store_remove(passed[i].name);
        }
        close(passed_claim(&passed[i]));
    }
    bundles_refresh(&refresh_idle);
}

void store_wake_unclaimed(void)
{
    for (size_t i = 0; i < passed_count; i++)
        if (passed[i].descriptor >= 0)
            shutdown(passed[i].descriptor, SHUT_WR);
}
