/* Puts the bridge into RetroArch's menu, once for each installed core, and takes it out again.
 *
 * For NAME_libretro.so the menu gets heapd_NAME_libretro.so, a copy of the bridge that wraps the
 * core beside it, and an .info file to match. A folder that is the system's is left alone:
 * RetroArch is pointed at a stand-in of the user's own, which has a link to each file of the
 * original.
 */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/call.h"

#define PREFIX "heapd_"
#define CORE_PATTERN "*_libretro.so"
#define ENTRY_PATTERN PREFIX "*_libretro.*"
/* RetroArch's own notes on the .info files, which it makes anew if they are missing. */
#define INFO_CACHE "core_info.cache"
/* In a stand-in, a link to the folder that it stands in for. */
#define ORIGINAL ".original"
/* RetroArch starts a user's settings from these. */
#define SYSTEM_SETTINGS "/etc/retroarch.cfg"
#define BOM "\xef\xbb\xbf"

enum {
    MAX_FILE_SIZE = 64 << 20
};

struct contents {
    const char *bytes; /* with a NUL after them */
    size_t size;
};

struct settings {
    const char *path, *folder;
    const char *text, *saved_text;
};

/* One of RetroArch's folders. */
struct folder {
    const char *key; /* of its setting */
    const char *path, *stand_in;
};

/* ---- Texts and files. After a failure these give empty results. ---- */

__attribute__((format(printf, 2, 3))) static const char *text_of(struct call *call,
                                                                 const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        call_refuse_errno(call, "cannot make a text");
        return "";
    }
    call_adopt(call, text);
    return call_ok(call) ? text : "";
}

static const char *folder_of(struct call *call, const char *path)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof(copy), "%s", path);
    return text_of(call, "%s", dirname(copy));
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static struct contents file_read(struct call *call, const char *path)
{
    struct contents contents = {"", 0};
    struct stat status;

    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_SIZE))
        call_refuse(call, HEAPD_E_INVALID, "%s is not a plain file of up to 64 MiB", path);

    FILE *file = call_ok(call) ? fopen(path, "re") : NULL;
    char *bytes = file ? call_alloc(call, (size_t)status.st_size + 1, 1) : NULL;
    if (bytes)
        contents = (struct contents){bytes, fread(bytes, 1, (size_t)status.st_size, file)};
    if (!file || ferror(file))
        call_refuse_errno(call, "cannot read %s", path);
    if (file)
        fclose(file);
    return contents;
}

static void file_write(struct call *call, const char *path, struct contents contents, mode_t mode)
{
    struct atomic_file file;

    if (!call_open_file(call, &file, path))
        return;
    fchmod(fileno(file.stream), mode);
    fwrite(contents.bytes, 1, contents.size, file.stream);
    call_close_file(call, &file, path);
}

static void file_remove(struct call *call, const char *path)
{
    if (call_ok(call) && unlink(path) < 0 && errno != ENOENT)
        call_refuse_errno(call, "cannot remove %s", path);
}

/* Where a symbolic link points, or "". */
static const char *link_read(struct call *call, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target));

    return length < 0 ? "" : text_of(call, "%.*s", (int)length, target);
}

static void link_make(struct call *call, const char *target, const char *path)
{
    if (call_ok(call) && symlink(target, path) < 0 && errno != EEXIST)
        call_refuse_errno(call, "cannot make %s", path);
}

static void folder_make(struct call *call, const char *path)
{
    if (!call_ok(call) || exists(path))
        return;
    folder_make(call, folder_of(call, path));
    if (call_ok(call) && mkdir(path, 0777) < 0)
        call_refuse_errno(call, "cannot make %s", path);
}

/* The names that match a pattern, in order and without hidden ones, and then NULL. */
static const char *const *folder_list(struct call *call, const char *path, const char *pattern)
{
    static const char *const none[] = {NULL};
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);

    if (count < 0 && errno != ENOENT)
        call_refuse_errno(call, "cannot list %s", path);

    const char **names = count > 0 ? call_alloc(call, (size_t)count + 1, sizeof(*names)) : NULL;
    for (int i = 0, kept = 0; i < count; i++) {
        if (names && fnmatch(pattern, entries[i]->d_name, FNM_PERIOD) == 0)
            names[kept++] = text_of(call, "%s", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names ? names : none;
}

/* ---- Lines of the form `key = "value"`, which settings and .info files are made of ---- */

/* The place of the key's value with its quotes. As in RetroArch, the first such line counts. */
static struct contents value_find(const char *text, const char *key)
{
    if (strncmp(text, BOM, strlen(BOM)) == 0)
        text += strlen(BOM);
    for (; *text; text += strcspn(text, "\n")) {
        text += strspn(text, " \t\r\n");
        if (strncmp(text, key, strlen(key)) != 0)
            continue;

        const char *value = text + strlen(key) + strspn(text + strlen(key), " \t");
        if (*value++ != '=')
            continue;
        value += strspn(value, " \t");
        if (*value != '"')
            return (struct contents){value, strcspn(value, " \t\r\n")};

        size_t size = 1 + strcspn(value + 1, "\"\r\n");
        return (struct contents){value, size + (value[size] == '"')};
    }
    return (struct contents){NULL, 0};
}

static const char *value_get(struct call *call, const char *text, const char *key,
                             const char *fallback)
{
    struct contents value = value_find(text, key);

    if (value.size == 0)
        return fallback;

    bool quoted = value.bytes[0] == '"';
    size_t size = quoted ? strcspn(value.bytes + 1, "\"\r\n") : value.size;
    return size ? text_of(call, "%.*s", (int)size, value.bytes + quoted) : fallback;
}

/* Returns the new text, in which all else is as it was. */
static const char *value_set(struct call *call, const char *text, const char *key,
                             const char *value)
{
    struct contents old = value_find(text, key);
    bool ends_line = !*text || text[strlen(text) - 1] == '\n';

    if (!old.bytes)
        return text_of(call, "%s%s%s = \"%s\"\n", text, ends_line ? "" : "\n", key, value);
    return text_of(call, "%.*s\"%s\"%s", (int)(old.bytes - text), text, value,
                   old.bytes + old.size);
}

/* ---- RetroArch's settings and folders ---- */

static const char *home_folder(struct call *call)
{
    const char *home = getenv("HOME");

    if (!home)
        call_refuse(call, HEAPD_E_NOT_FOUND, "HOME is not set");
    return home ? home : "";
}

static const char *settings_locate(struct call *call)
{
    const char *given = arg_text(call, "--config");
    const char *base = getenv("XDG_CONFIG_HOME");
    char here[PATH_MAX];

    if (given && given[0] != '/' && getcwd(here, sizeof(here)))
        return text_of(call, "%s/%s", here, given);
    if (given)
        return given;
    if (!base || !base[0])
        base = text_of(call, "%s/.config", home_folder(call));

    const char *native = text_of(call, "%s/retroarch/retroarch.cfg", base);
    const char *flatpak =
        text_of(call, "%s/.var/app/org.libretro.RetroArch/config/retroarch/retroarch.cfg",
                home_folder(call));
    return !exists(native) && exists(flatpak) ? flatpak : native;
}

static struct settings settings_read(struct call *call)
{
    const char *path = settings_locate(call);
    const char *text = "";

    if (exists(path) || arg_given(call, "--config"))
        text = file_read(call, path).bytes;
    else if (exists(SYSTEM_SETTINGS))
        text = file_read(call, SYSTEM_SETTINGS).bytes;
    return (struct settings){path, folder_of(call, path), text, text};
}

static void settings_write(struct call *call, const struct settings *settings)
{
    struct stat status = {.st_mode = 0600};

    stat(settings->path, &status);
    if (strcmp(settings->text, settings->saved_text) != 0)
        file_write(call, settings->path, (struct contents){settings->text, strlen(settings->text)},
                   status.st_mode & ALLPERMS);
}

static struct folder folder_find(struct call *call, const struct settings *settings,
                                 const char *key, const char *stand_in)
{
    const char *path = value_get(call, settings->text, key, "default");

    if (strcmp(path, "default") == 0)
        path = text_of(call, "%s/cores", settings->folder);
    else if (path[0] == '~')
        path = text_of(call, "%s%s", home_folder(call), path + 1);
    return (struct folder){key, path, text_of(call, "%s/%s", settings->folder, stand_in)};
}

static struct folder cores_find(struct call *call, const struct settings *settings)
{
    return folder_find(call, settings, "libretro_directory", PREFIX "cores");
}

static struct folder infos_find(struct call *call, const struct settings *settings)
{
    return folder_find(call, settings, "libretro_info_path", PREFIX "info");
}

/* Even root does not write among the package manager's files. */
static bool folder_is_users(const char *path)
{
    return access(path, W_OK) == 0 && strncmp(path, "/usr/", strlen("/usr/")) != 0;
}

static const char *original_of(struct call *call, const char *stand_in)
{
    return link_read(call, text_of(call, "%s/" ORIGINAL, stand_in));
}

static void stand_in_unlink(struct call *call, const char *stand_in)
{
    const char *original = original_of(call, stand_in);

    for (const char *const *name = folder_list(call, stand_in, "*"); *name; name++) {
        const char *path = text_of(call, "%s/%s", stand_in, *name);

        if (strcmp(link_read(call, path), text_of(call, "%s/%s", original, *name)) == 0 ||
            strcmp(*name, INFO_CACHE) == 0)
            file_remove(call, path);
    }
}

/* Makes `folder` one that the user can write, or brings its stand-in up to date. */
static void folder_claim(struct call *call, struct folder *folder, struct settings *settings)
{
    const char *original = original_of(call, folder->path);

    if (!original[0] && folder_is_users(folder->path))
        return;
    if (!original[0]) {
        original = folder->path;
        folder->path = folder->stand_in;
        settings->text = value_set(call, settings->text, folder->key, folder->path);
    }
    folder_make(call, folder->path);
    stand_in_unlink(call, folder->path);
    file_remove(call, text_of(call, "%s/" ORIGINAL, folder->path));
    link_make(call, original, text_of(call, "%s/" ORIGINAL, folder->path));
    for (const char *const *name = folder_list(call, original, "*"); *name; name++)
        if (strncmp(*name, PREFIX, strlen(PREFIX)) != 0 && strcmp(*name, INFO_CACHE) != 0)
            link_make(call, text_of(call, "%s/%s", original, *name),
                      text_of(call, "%s/%s", folder->path, *name));
}

/* ---- The entries of the menu ---- */

static struct contents bridge_read(struct call *call)
{
    const char *folder = folder_of(call, link_read(call, "/proc/self/exe"));

    return file_read(call, text_of(call, "%s/" BRIDGE_FROM_BINDIR, folder));
}

static const char *info_name(struct call *call, const char *core)
{
    return text_of(call, "%.*s.info", (int)(strlen(core) - strlen(".so")), core);
}

/* Returns the entry's name in the menu. */
static const char *info_write(struct call *call, const char *folder, const char *core)
{
    const char *original = text_of(call, "%s/%s", folder, info_name(call, core));
    /* Without this line, RetroArch would turn save states off. */
    const char *text =
        exists(original) ? file_read(call, original).bytes : "savestate = \"true\"\n";
    const char *name = text_of(call, "%s + heapd", value_get(call, text, "display_name", core));

    text = value_set(call, text, "display_name", name);
    text = value_set(call, text, "corename",
                     text_of(call, "%s + heapd", value_get(call, text, "corename", core)));
    file_write(call, text_of(call, "%s/" PREFIX "%s", folder, info_name(call, core)),
               (struct contents){text, strlen(text)}, 0644);
    return name;
}

/* Returns how many cores it has removed. */
static size_t entries_remove(struct call *call, const char *folder)
{
    size_t cores = 0;

    for (const char *const *name = folder_list(call, folder, ENTRY_PATTERN); *name; name++) {
        bool is_core = fnmatch(CORE_PATTERN, *name, 0) == 0;

        if (is_core || fnmatch("*.info", *name, 0) == 0)
            file_remove(call, text_of(call, "%s/%s", folder, *name));
        cores += is_core;
    }
    return cores;
}

static bool is_real_core(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) != 0;
}

static void folders_check(struct call *call, const struct settings *settings,
                          const struct folder *cores, const struct folder *infos)
{
    const char *original = original_of(call, cores->path);
    bool has_core = false;

    for (const char *const *name = folder_list(call, cores->path, CORE_PATTERN); *name; name++)
        has_core |= is_real_core(*name);
    if (!has_core && !original[0])
        call_refuse(call, HEAPD_E_NOT_FOUND, "there are no cores in %s, the %s of %s; install some",
                    cores->path, cores->key, settings->path);
    if (!exists(infos->path))
        call_refuse(call, HEAPD_E_NOT_FOUND,
                    "there is no folder %s, the %s of %s; in RetroArch, set Directory > Core Info "
                    "to a folder of your own, and update the core info files",
                    infos->path, infos->key, settings->path);
}

static void install_command(struct call *call)
{
    struct contents bridge = bridge_read(call);
    struct settings settings = settings_read(call);
    struct folder cores = cores_find(call, &settings);
    struct folder infos = infos_find(call, &settings);

    folders_check(call, &settings, &cores, &infos);
    folder_claim(call, &cores, &settings);
    folder_claim(call, &infos, &settings);
    entries_remove(call, cores.path);
    entries_remove(call, infos.path);
    if (!call_ok(call))
        return;

    answer_table(call->answer, "cores");
    for (const char *const *core = folder_list(call, cores.path, CORE_PATTERN); *core; core++) {
        if (!is_real_core(*core))
            continue;

        const char *name = info_write(call, infos.path, *core);
        const char *file = text_of(call, PREFIX "%s", *core);
        file_write(call, text_of(call, "%s/%s", cores.path, file), bridge, 0644);
        if (!call_ok(call))
            break;
        answer_row(call->answer);
        answer_text(call->answer, "name", name);
        answer_text(call->answer, "file", file);
    }
    answer_table_end(call->answer);
    settings_write(call, &settings);
    answer_text(call->answer, "folder", cores.path);
}

/* What the user has put into a stand-in stays there, and the answer says so under `key`. */
static void stand_in_remove(struct call *call, const char *stand_in, const char *key)
{
    if (!original_of(call, stand_in)[0])
        return;
    entries_remove(call, stand_in);
    stand_in_unlink(call, stand_in);
    file_remove(call, text_of(call, "%s/" ORIGINAL, stand_in));
    if (call_ok(call) && rmdir(stand_in) < 0)
        answer_text(call->answer, key, stand_in);
}

static void uninstall_command(struct call *call)
{
    struct settings settings = settings_read(call);
    struct folder folders[] = {cores_find(call, &settings), infos_find(call, &settings)};
    size_t removed = 0;

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *original = original_of(call, folders[i].path);

        if (original[0])
            settings.text = value_set(call, settings.text, folders[i].key, original);
        if (folder_is_users(folders[i].path))
            removed += entries_remove(call, folders[i].path);
    }
    settings_write(call, &settings);
    if (call_ok(call))
        answer_number(call->answer, "removed", removed);
    stand_in_remove(call, folders[0].stand_in, "your_cores_remain_in");
    stand_in_remove(call, folders[1].stand_in, "your_info_files_remain_in");
}

#define CONFIG_HELP                                                                                \
    "  --config FILE  RetroArch's retroarch.cfg; yours by default, or your Flatpak's"

static const struct command commands[] = {
    {.name = "retroarch install",
     .arguments = "[--config FILE]",
     .summary = "Add each of your cores to RetroArch's menu, with heapd",
     .details =
         "A game that you start with one of the new entries is the space 'game'. If the\n"
         "cores are in a folder of the system's, RetroArch is given one of your own that\n"
         "links to them. Close RetroArch first. Do it again after you add a core or upgrade\n"
         "heapd.\n" CONFIG_HELP,
     .example = "retroarch install",
     .perform = install_command},
    {.name = "retroarch uninstall",
     .arguments = "[--config FILE]",
     .summary = "Take those entries out of RetroArch's menu again",
     .details = "Your own cores, settings and saves stay. Close RetroArch first.\n" CONFIG_HELP,
     .example = "retroarch uninstall",
     .perform = uninstall_command},
};
COMMANDS_REGISTER(TOPIC_EMULATORS, commands)
