/* The guest that the checkpoint tests save and restore, on a private daemon. */
#include "tests/checkpoint/game.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct game game;

static size_t blob_save(void *context, void *blob, size_t capacity)
{
    size_t size = strlen(context);

    if (size > 0 && size <= capacity)
        memcpy(blob, context, size); // NOLINT(bugprone-not-null-terminated-result)
    return size;
}

static void blob_restore(void *context, const void *blob, size_t size)
{
    snprintf(context, sizeof game.blob, "%.*s", (int)size, size > 0 ? (const char *)blob : "");
}

heapd_space *space_new(heapd_client *client, const char *name, uint32_t profile, uint32_t flags)
{
    heapd_space_options options = {
        .struct_size = sizeof options, .profile = profile, .flags = flags, .text = {TEXT, PAGE}};
    heapd_space *space = NULL;

    OK(heapd_space_create(client, name, &options, &space));
    return space;
}

void game_start(void)
{
    heapd_hooks hooks = {.struct_size = sizeof hooks,
                         .context = game.blob,
                         .save = blob_save,
                         .restore = blob_restore};

    server_start((struct test_daemon_options){0});
    game = (struct game){.client = client_new()};
    game.space = space_new(game.client, "game", HEAPD_PROFILE_OLD3DS, 0);
    OK(heapd_set_hooks(game.space, &hooks));
    ck_assert_uint_eq(control(game.space, HEAPD_OP_ALLOC, HEAP, HEAP_PAGES, 3), 0);
}

void game_stop(void)
{
    heapd_disconnect(game.client);
    server_stop();
}

uint32_t control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t pages,
                 uint32_t permissions)
{
    heapd_answer answer;

    OK(heapd_control_memory(space, operation, address, 0, pages * PAGE, permissions, &answer));
    return answer.result;
}

uint32_t word_at(heapd_space *space, uint32_t address)
{
    uint32_t word = 0;

    OK(heapd_peek(space, address, &word, sizeof word));
    return word;
}

heapd_checkpoint *save(const heapd_checkpoint *base)
{
    heapd_checkpoint *checkpoint = NULL;

    OK(heapd_checkpoint_save(game.space, base, -1, &checkpoint));
    return checkpoint;
}

heapd_checkpoint_info info_of(const heapd_checkpoint *checkpoint)
{
    heapd_checkpoint_info info;

    heapd_checkpoint_get_info(checkpoint, &info);
    return info;
}

/* Of the space, or of the checkpoint if there is no space. */
static uint64_t digest(heapd_space *space, const heapd_checkpoint *checkpoint)
{
    heapd_mapping *mappings = NULL;
    size_t count = 0;
    uint64_t hash = 0;

    OK(space ? heapd_space_maps(space, &mappings, &count)
             : heapd_checkpoint_maps(checkpoint, &mappings, &count));
    for (const heapd_mapping *mapping = mappings; count-- > 0; mapping++) {
        uint64_t shape[] = {mapping->address, mapping->size, mapping->permissions, mapping->state};
        void *bytes = malloc(mapping->size);

        REQUIRE((space ? heapd_peek(space, mapping->address, bytes, mapping->size)
                       : heapd_checkpoint_peek(checkpoint, mapping->address, bytes,
                                               mapping->size)) == 0);
        hash = XXH64(bytes, mapping->size, XXH64(shape, sizeof shape, hash));
        free(bytes);
    }
    free(mappings);
    return hash;
}

uint64_t space_digest(heapd_space *space)
{
    return digest(space, NULL);
}

uint64_t checkpoint_digest(const heapd_checkpoint *checkpoint)
{
    return digest(NULL, checkpoint);
}
