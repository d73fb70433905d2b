/* Turns a scan's arguments into the test that it makes. */
#include "tools/guest/question.h"

#include <iconv.h>
#include <string.h>

/* MATCH_EQUAL if WHAT is none of the words that name a test. */
static enum match_test test_named(const struct call *call)
{
    static const char *const words[] = {[MATCH_ANY] = "any",
                                        [MATCH_UNCHANGED] = "unchanged",
                                        [MATCH_CHANGED] = "changed",
                                        [MATCH_MORE] = "more",
                                        [MATCH_LESS] = "less"};

    for (enum match_test test = 0; test < COUNT_OF(words); test++)
        if (words[test] && !strcasecmp(arg_text(call, "WHAT"), words[test]))
            return test;
    return MATCH_EQUAL;
}

bool question_needs_last_scan(const struct call *call)
{
    return test_named(call) >= MATCH_UNCHANGED;
}

/* An end of a range that is left out is the type's greatest or least value. */
static union value bound_parse(struct call *call, const char *text, struct value_type type,
                               bool high)
{
    return *text ? value_parse(call, text, type) : value_extreme(type, high);
}

/* >N, >=N, <N or <=N. */
static void inequality_read(struct call *call, const char *what, struct match *match)
{
    const bool above = what[0] == '>';
    const bool strict = what[1] != '=';
    union value extreme = value_extreme(match->type, above);
    union value bound = value_parse(call, what + 2 - strict, match->type);

    if (strict && bound.bits == extreme.bits)
        call_misuse(call, "no %s is %s", value_type_name(match->type).text, what);
    if (strict)
        bound = value_next(match->type, bound, above);
    match->low = above ? bound : extreme;
    match->high = above ? extreme : bound;
}

static void number_read(struct call *call, struct match *match)
{
    char *what = call_copy_unspaced(call, arg_text(call, "WHAT"));
    char *dots = what ? strstr(what, "..") : NULL;

    if (!what)
        return;
    if (*what == '>' || *what == '<') {
        match->test = MATCH_WITHIN;
        inequality_read(call, what, match);
    } else if (dots) {
        *dots = '\0';
        match->test = MATCH_WITHIN;
        match->low = bound_parse(call, what, match->type, false);
        match->high = bound_parse(call, dots + 2, match->type, true);
        if (value_is_above(match->type, match->low, match->high))
            call_misuse(call, "a range is LOW..HIGH, but %.64s is above %.64s", what, dots + 2);
    } else {
        match->low = value_parse(call, arg_text(call, "WHAT"), match->type);
    }
}

/* `changed --by 3` is a change in either direction, unless the number has a sign. */
static void change_read(struct call *call, struct match *match)
{
    const char *text = arg_text(call, "--by");
    const bool has_sign = *text == '+' || *text == '-';

    if (!match->numeric || match->test < MATCH_CHANGED ||
        (has_sign && match->test != MATCH_CHANGED)) {
        call_misuse(
            call,
            "--by goes with numbers that are 'more' or 'less' by N, or 'changed' by N, +N or -N");
        return;
    }
    struct value_type magnitude = match->type;
    if (magnitude.kind == VALUE_SIGNED)
        magnitude.kind = VALUE_UNSIGNED;
    union value up = value_parse(call, text + has_sign, magnitude);
    union value down = value_negate(magnitude, up);
    if (!up.bits)
        call_misuse(call, "for a change by 0, scan for 'unchanged'");
    match->low = match->test == MATCH_MORE || *text == '+' ? up : down;
    match->high = match->test == MATCH_LESS || *text == '-' ? down : up;
    match->test = MATCH_MOVED;
}

/* These two return the size in bytes, or 0 if the argument is empty, too long or malformed. */

static size_t pattern_read(const char *what, struct match *match)
{
    size_t size = 0;

    for (what += strncasecmp(what, "0x", 2) ? 0 : 2; *(what += strspn(what, " ")); size++) {
        /* A lone ? stands for a whole byte, as other tools write it. */
        bool lone = what[0] == '?' && (!what[1] || what[1] == ' ');
        char digits[3] = {what[0], (char)(lone ? '?' : what[1])};
        size_t count = 0;

        if (size == MATCH_MAX_SIZE)
            return 0;
        for (int i = 0; i < 2; i++) {
            if (digits[i] == '?') {
                digits[i] = '0';
                match->mask[size] &= i ? 0xf0 : 0x0f;
            }
        }
        if (!text_parse_hex(digits, &match->pattern[size], &count) || !count)
            return 0;
        what += lone ? 1 : 2;
    }
    return size;
}

static size_t text_read(const char *what, const char *encoding, struct match *match)
{
    iconv_t converter = iconv_open(encoding, "UTF-8");
    char *in = (char *)what;
    char *out = (char *)match->pattern;
    size_t left = strlen(what);
    size_t room = MATCH_MAX_SIZE;

    if ((intptr_t)converter == -1)
        return 0;
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    return left ? 0 : MATCH_MAX_SIZE - room;
}

static const struct text_type {
    const char *name;
    const char *encodings[2]; /* for a little-endian guest, and for a big-endian one */
} text_types[] = {
    {"bytes", {NULL, NULL}},
    {"text", {"UTF-8", "UTF-8"}},
    {"utf16", {"UTF-16LE", "UTF-16BE"}},
    {"utf16le", {"UTF-16LE", "UTF-16LE"}},
    {"utf16be", {"UTF-16BE", "UTF-16BE"}},
};

static void sequence_read(struct call *call, const char *encoding, struct match *match)
{
    const char *what = arg_text(call, "WHAT");

    memset(match->mask, UINT8_MAX, sizeof match->mask);
    match->type.size =
        (uint32_t)(encoding ? text_read(what, encoding, match) : pattern_read(what, match));
    if (!match->type.size)
        call_misuse(call, "WHAT must be 1 to %d bytes of %s, not '%.64s'", MATCH_MAX_SIZE,
                    encoding ? "text" : "hex digits and ?, such as 'de ?? be ef'", what);
}

void question_read(struct call *call, const char *type, bool big_endian, struct match *match)
{
    const struct text_type *text = NULL;

    for (size_t i = 0; i < COUNT_OF(text_types); i++)
        if (!strcasecmp(type, text_types[i].name))
            text = &text_types[i];
    *match = (struct match){.test = test_named(call), .numeric = !text};
    if (!text) {
        match->type = value_type_parse(call, type, big_endian);
        if (match->test == MATCH_EQUAL)
            number_read(call, match);
    } else if (match->test != MATCH_UNCHANGED && match->test != MATCH_CHANGED) {
        match->test = MATCH_EQUAL;
        sequence_read(call, text->encodings[big_endian], match);
    }
    if (arg_given(call, "--by"))
        change_read(call, match);
}
