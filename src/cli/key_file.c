#include "cli/key_file.h"

#include <ctype.h>
#include <string.h>

#include "cli/input.h"

#define BLANKS " \t"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Cuts the blanks from both ends of line[0, size), in place. */
static char *strip(char *line, size_t size) {
    while (size > 0 && strchr(BLANKS, line[size - 1])) size--;
    line[size] = '\0';
    return line + strspn(line, BLANKS);
}

static size_t size_before_comment(const char *line) {
    const char *mark = strchr(line, '#');
    while (mark && mark > line && !strchr(BLANKS, mark[-1])) mark = strchr(mark + 1, '#');
    return mark ? (size_t)(mark - line) : strlen(line);
}

/* Such as [team], <your-key>, 'key' or ==team==. */
static bool is_enclosed(const char *word, size_t size) {
    static const char *const pairs[][2] = {{"[", "]"},   {"(", ")"},   {"{", "}"},   {"<", ">"},
                                           {"'", "'"},   {"`", "`"},   {"--", "--"}, {"==", "=="},
                                           {"**", "**"}, {"__", "__"}, {"/*", "*/"}};
    for (size_t i = 0; i < RP_COUNT(pairs); i++) {
        const size_t length = strlen(pairs[i][0]);
        if (strncmp(word, pairs[i][0], length) != 0) continue;
        if (strcmp(word + size - length, pairs[i][1]) == 0) return true;
    }
    return false;
}

/* Such as API_KEY=value. The padding at the end of base64 does not count. */
static bool is_assignment(const char *word) {
    const char *rest = word + strspn(word, LETTERS "_");
    return rest > word && *rest == '=' && rest[strspn(rest, "=")] != '\0';
}

/* Such as $API_KEY or ${API_KEY}, left over from a template that was not filled in. */
static bool is_variable(const char *word) {
    if (word[0] != '$') return false;
    return word[1] == '{' || word[1] == '(' || word[1 + strspn(word + 1, LETTERS "_")] == '\0';
}

/* Why the word is not plausible as a key, or NULL if it is. */
static const char *find_fault(const char *word) {
    const size_t size = strlen(word);
    bool has_letter_or_digit = false;
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)word[i];
        if (strchr(BLANKS, byte)) return "it has more than one word";
        if (byte < '!' || byte > '~') return "it has a character that is not printable ASCII";
        has_letter_or_digit |= isalnum(byte) != 0;
    }
    if (!has_letter_or_digit) return "it has no letter or digit";
    if (strchr(word, '"') || is_enclosed(word, size)) return "it is in brackets, quotes or rules";
    if (word[size - 1] == ':') return "it ends in a colon, as a heading does";
    if (strncmp(word, "//", 2) == 0) return "it starts with //";
    if (is_variable(word)) return "it names a variable, which is not expanded here";
    if (strpbrk(word, ",;")) return "it has a comma or a semicolon";
    return is_assignment(word) ? "it has the form NAME=VALUE" : NULL;
}

rp_status rp_key_file_read(const char *path, rp_buffer *text, rp_texts *keys, rp_error *err) {
    RP_TRY(rp_input_read(path, text, err));
    const size_t before = keys->count;
    char *rest = text->data;
    for (size_t number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        const char *key = strip(line, size_before_comment(line));
        if (!*key) continue;
        const char *fault = find_fault(key);
        if (fault) {
            return rp_fail(err, RP_INVALID,
                           "%s: line %zu is not a key: %s; write one bare key on each line, and "
                           "put # before anything else",
                           rp_input_name(path), number, fault);
        }
        RP_TRY(rp_texts_push(keys, key, err));
    }
    /* Going on with no key would open the server to everyone. */
    if (keys->count > before) return RP_OK;
    return rp_fail(err, RP_INVALID, "%s holds no key", rp_input_name(path));
}

rp_status rp_password_file_read(const char *path, rp_buffer *out, rp_error *err) {
    RP_TRY(rp_input_read(path, out, err));
    const char *password = strip(out->data, strcspn(out->data, "\n"));
    const size_t size = strlen(password);
    memmove(out->data, password, size);
    rp_buffer_truncate(out, size);
    if (size > 0) return RP_OK;
    return rp_fail(err, RP_INVALID, "the first line of %s is empty", rp_input_name(path));
}
