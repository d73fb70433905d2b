/* The rows of checkpoints and rewind rings. */
#include "tests/calls/sweep.h"

static heapd_checkpoint *a_checkpoint(void)
{
    heapd_checkpoint *checkpoint = NULL;

    OK(heapd_checkpoint_save(the_tool(), NULL, FOR_EVER, &checkpoint));
    return checkpoint;
}

static heapd_rewind *a_ring(void)
{
    heapd_rewind *ring = NULL;

    OK(heapd_rewind_create(the_tool(), MIB(1), &ring));
    OK(heapd_rewind_push(ring, FOR_EVER));
    return ring;
}

static char *a_path(void)
{
    return text_format("%s/saved", server->folder);
}

ROW(heapd_checkpoint_save)
{
    heapd_space *tool = the_tool();
    heapd_checkpoint *checkpoint = NULL;

    TRY(heapd_checkpoint_save(NEEDED(tool), NULL, FOR_EVER, NEEDED(&checkpoint)));
    heapd_checkpoint_free(checkpoint);
}

ROW(heapd_checkpoint_restore)
{
    heapd_space *tool = the_tool();
    heapd_checkpoint *checkpoint = a_checkpoint();

    TRY(heapd_checkpoint_restore(NEEDED(tool), NEEDED(checkpoint), FOR_EVER));
    heapd_checkpoint_free(checkpoint);
}

ROW(heapd_checkpoint_free)
{
    heapd_checkpoint *checkpoint = a_checkpoint();

    TRY_LENIENT(VOID(heapd_checkpoint_free(NEEDED(checkpoint))));
}

ROW(heapd_checkpoint_write_file)
{
    heapd_checkpoint *checkpoint = a_checkpoint();
    char *path = a_path();

    TRY_LOCAL(heapd_checkpoint_write_file(NEEDED(checkpoint), NEEDED(path)));
    heapd_checkpoint_free(checkpoint);
    free(path);
}

ROW(heapd_checkpoint_read_file)
{
    heapd_checkpoint *checkpoint = a_checkpoint();
    char *path = a_path();

    OK(heapd_checkpoint_write_file(checkpoint, path));
    heapd_checkpoint_free(checkpoint);
    TRY_LOCAL(heapd_checkpoint_read_file(NEEDED(path), NEEDED(&checkpoint)));
    heapd_checkpoint_free(checkpoint);
    free(path);
}

ROW(heapd_checkpoint_get_info)
{
    heapd_checkpoint *checkpoint = a_checkpoint();
    heapd_checkpoint_info info;

    TRY_LENIENT(VOID(heapd_checkpoint_get_info(NEEDED(checkpoint), NEEDED(&info))));
    heapd_checkpoint_free(checkpoint);
}

ROW(heapd_checkpoint_maps)
{
    heapd_checkpoint *checkpoint = a_checkpoint();
    heapd_mapping *mappings = NULL;
    size_t count;

    TRY_LOCAL(heapd_checkpoint_maps(NEEDED(checkpoint), NEEDED(&mappings), NEEDED(&count)));
    heapd_checkpoint_free(checkpoint);
    free(mappings);
}

ROW(heapd_checkpoint_peek)
{
    heapd_checkpoint *checkpoint = a_checkpoint();
    uint32_t word;

    TRY_LOCAL(heapd_checkpoint_peek(NEEDED(checkpoint), DATA, NEEDED(&word), sizeof(word)));
    heapd_checkpoint_free(checkpoint);
}

ROW(heapd_rewind_create)
{
    heapd_space *tool = the_tool();
    heapd_rewind *ring = NULL;

    TRY(heapd_rewind_create(NEEDED(tool), MIB(1), NEEDED(&ring)));
    heapd_rewind_free(ring);
}

ROW(heapd_rewind_push)
{
    heapd_rewind *ring = a_ring();

    TRY(heapd_rewind_push(NEEDED(ring), FOR_EVER));
    heapd_rewind_free(ring);
}

ROW(heapd_rewind_restore)
{
    heapd_rewind *ring = a_ring();

    TRY(heapd_rewind_restore(NEEDED(ring), 0, FOR_EVER));
    heapd_rewind_free(ring);
}

ROW(heapd_rewind_count)
{
    heapd_rewind *ring = a_ring();

    TRY_LENIENT(VOID(heapd_rewind_count(NEEDED(ring))));
    heapd_rewind_free(ring);
}

ROW(heapd_rewind_bytes)
{
    heapd_rewind *ring = a_ring();

    TRY_LENIENT(VOID(heapd_rewind_bytes(NEEDED(ring))));
    heapd_rewind_free(ring);
}

ROW(heapd_rewind_free)
{
    heapd_rewind *ring = a_ring();

    TRY_LENIENT(VOID(heapd_rewind_free(NEEDED(ring))));
}
