#include "tools/libretro/console.h"

#include "util/arithmetic.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define RAM RETRO_MEMORY_SYSTEM_RAM
#define SAVE RETRO_MEMORY_SAVE_RAM
#define VIDEO RETRO_MEMORY_VIDEO_RAM
#define NAME_ONLY 0, 0, 0

/* Hashing all of a disc would keep the player waiting. */
enum {
    HASHED_BYTES = 64 << 20
};

/* clang-format off */
static const struct console consoles[] = {
    {"gba", "arm", "gba agb ", "gpSP Meteor ",
     {{"ewram", 0x02000000, RAM, 0xff000000, 0x40000}, {"iwram", 0x03000000, NAME_ONLY},
      {"io", 0x04000000, NAME_ONLY}, {"palette", 0x05000000, NAME_ONLY},
      {"vram", 0x06000000, VIDEO, 0, 0x18000}, {"oam", 0x07000000, NAME_ONLY},
      {"save", 0x0e000000, SAVE, 0, 0x10000}, {"bios", 0, NAME_ONLY}}},
    {"gb", "sm83", "gb gbc dmg cgb sgb ", "Gambatte SameBoy Gearboy ",
     {{"wram", 0xc000, RAM, 0, 0x2000}, {"wram", 0xd000, NAME_ONLY}, {"wram", 0x10000, NAME_ONLY},
      {"vram", 0x8000, VIDEO, 0, 0x2000}, {"save", 0xa000, SAVE, 0, 0x2000},
      {"oam", 0xfe00, NAME_ONLY}, {"io", 0xff00, NAME_ONLY}, {"hram", 0xff80, NAME_ONLY},
      {"ie", 0xffff, NAME_ONLY}}},
    {"nes", "6502", "nes fds unf unif ", "Nestopia FCEUmm QuickNES ",
     {{"ram", 0, RAM, 0xe000, 0x800}, {"save", 0x6000, SAVE, 0xe000, 0x2000}}},
    {"snes", "65816", "sfc smc swc fig ", "snes ",
     {{"wram", 0x7e0000, RAM, 0xfe0000, 0x20000}, {"wram", 0, RAM, 0x40e000, 0x2000}}},
    {"sms", "z80", "sms gg ", "Gearsystem ", {{"ram", 0xc000, RAM, 0xc000, 0x2000}}},
    {"md", "m68k", "md gen smd ", "Genesis PicoDrive BlastEm ",
     {{"ram", 0xff0000, RAM, 0, 0x10000}}},
    {"pce", "huc6280", "pce sgx ", "PCE SuperGrafx ", {{"ram", 0x1f0000, RAM, 0x1f8000, 0x8000}}},
    {"vb", "v810", "vb vboy ", "",
     {{"ram", 0x05000000, RAM, 0, 0x10000}, {"save", 0x06000000, SAVE, 0, 0x10000}}},
    {"ws", "v30mz", "ws wsc ", "WonderSwan ", {{"ram", 0, RAM, 0, 0x10000}}},
    {"psx", "mips", "", "PSX PCSX-ReARMed SwanStation DuckStation ",
     {{"ram", 0x80000000, RAM, 0, 0x200000}, {"ram", 0xa0000000, RAM, 0, 0x200000},
      {"ram", 0, RAM, 0, 0x200000}}},
    {"n64", "mips", "n64 z64 v64 ", "Mupen64 N64 ",
     {{"ram", 0x80000000, RAM, 0, 0x800000}, {"ram", 0xa0000000, RAM, 0, 0x800000}}},
    {"nds", "arm", "nds ", "DeSmuME melonDS ", {{"ram", 0x02000000, RAM, 0, 0x1000000}}},
};
/* clang-format on */

static const struct console unknown = {"", "", "", "", {{"ram", 0, RAM, 0, UINT32_MAX}}};

/* Whether one of the words is all of `text` or, with `anywhere`, a part of it. */
static bool words_match(const char *words, const char *text, bool anywhere)
{
    char word[32];

    for (int used; sscanf(words, "%31s%n", word, &used) == 1; words += used)
        if (anywhere ? strcasestr(text, word) != NULL : strcasecmp(text, word) == 0)
            return true;
    return false;
}

const struct console *console_find(const struct retro_system_info *core, const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;

    for (size_t i = 0; dot && i < COUNT_OF(consoles); i++)
        if (words_match(consoles[i].extensions, dot + 1, false))
            return &consoles[i];
    for (size_t i = 0; core->library_name && i < COUNT_OF(consoles); i++)
        if (words_match(consoles[i].cores, core->library_name, true))
            return &consoles[i];
    return &unknown;
}

/* A game that is neither in memory nor a readable file is known by its name. */
static void game_hash(XXH64_state_t *hash, const struct retro_game_info *game)
{
    FILE *file = !game->data && game->path ? fopen(game->path, "re") : NULL;

    if (game->data) {
        XXH64_update(hash, game->data, min_u64(game->size, HASHED_BYTES));
    } else if (file) {
        char chunk[16 << 10];

        for (size_t done = 0; done < HASHED_BYTES && !feof(file) && !ferror(file);
             done += sizeof(chunk))
            XXH64_update(hash, chunk, fread(chunk, 1, sizeof(chunk), file));
        fclose(file);
    } else if (game->path) {
        XXH64_update(hash, basename(game->path), strlen(basename(game->path)));
    }
}

heapd_identity console_identify(const struct console *console, const struct retro_system_info *core,
                                const struct retro_game_info *games, size_t game_count)
{
    heapd_identity identity = {0};
    XXH64_state_t hash;

    snprintf(identity.system, sizeof(identity.system), "%s", console->name);
    snprintf(identity.cpu, sizeof(identity.cpu), "%s", console->cpu);
    snprintf(identity.emulator, sizeof(identity.emulator), "%s",
             core->library_name ? core->library_name : "");
    for (char *letter = identity.emulator; *letter; letter++)
        if (!isascii(*letter) || !isprint(*letter))
            *letter = '?';

    XXH64_reset(&hash, 0);
    for (size_t i = 0; i < game_count; i++)
        game_hash(&hash, &games[i]);
    if (game_count > 0)
        snprintf(identity.content, sizeof(identity.content), "xxh64:%016" PRIx64,
                 XXH64_digest(&hash));
    return identity;
}
