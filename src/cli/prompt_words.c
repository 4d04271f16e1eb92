#include "cli/prompt_words.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "cli/input.h"

#define AS_PROMPT "If it is part of the prompt, put -- before the prompt"

static bool is_model_path(const char *word) {
    const char *extension = strrchr(word, '.');
    if (extension && strcasecmp(extension, ".gguf") == 0) {
        return !strchr(word, ' ') || rp_is_file(word);
    }
    rp_path config;
    return *word && rp_path_join(&config, word, "config.json", NULL) == RP_OK &&
           rp_is_file(config.text);
}

/* The length of an owner's or a model's name at the start of the text; 0 unless it has a letter. */
static size_t name_size(const char *text) {
    size_t size = 0;
    bool has_letter = false;
    for (; isalnum((unsigned char)text[size]) || (text[size] && strchr("-_.", text[size]));
         size++) {
        has_letter |= isalpha((unsigned char)text[size]) != 0;
    }
    return has_letter ? size : 0;
}

/* OWNER/NAME or OWNER/NAME:TAG, perhaps as an address on the hub. */
static bool is_hub_name(const char *word) {
    static const char *const prefixes[] = {"https://huggingface.co/", "https://hf.co/",
                                           "huggingface.co/", "hf.co/", "hf://"};
    for (size_t i = 0; i < RP_COUNT(prefixes); i++) {
        if (strncmp(word, prefixes[i], strlen(prefixes[i])) == 0) word += strlen(prefixes[i]);
    }
    const char *slash = word + name_size(word);
    if (slash == word || *slash != '/') return false;
    const char *end = slash + 1 + name_size(slash + 1);
    return end > slash + 1 &&
           (*end == '\0' || (*end == ':' && end[1 + name_size(end + 1)] == '\0'));
}

/* As Ollama names models, such as mistral, llama3.2 or qwen2.5:7b. A capital letter with no version
 * is more likely the start of a sentence. */
static bool is_short_name(const char *word) {
    static const struct {
        const char *name;
        bool stands_alone; /* it names a model even without a version */
    } families[] = {
        {"llama", false}, {"granite", false}, {"deepseek", false}, {"qwen", true},
        {"qwq", true},    {"gemma", true},    {"mistral", true},   {"mixtral", true},
        {"phi", true},    {"smollm", true},   {"tinyllama", true}, {"codellama", true},
        {"llava", true},  {"gpt-oss", true},
    };
    for (size_t i = 0; i < RP_COUNT(families); i++) {
        const size_t size = strlen(families[i].name);
        if (strncasecmp(word, families[i].name, size) != 0) continue;
        if (!word[size]) return families[i].stands_alone && islower((unsigned char)word[0]);
        return strchr("0123456789:-", word[size]) && !strchr(word, ' ');
    }
    return false;
}

/* A sentence typed without quotes may start with "TCP/IP" or "and/or". Real models have a digit or
 * a hyphen in their names. */
static bool starts_with_model(const rp_texts *words) {
    const char *first = words->items[0];
    if (is_model_path(first) || is_short_name(first)) return true;
    if (!is_hub_name(first) || rp_is_file(first)) return false;
    return words->count <= 2 || strpbrk(first, "0123456789-");
}

rp_status rp_prompt_words_refuse_model(const rp_options *options, rp_error *err) {
    const rp_texts *words = &options->arguments;
    if (options->model || options->is_literal || words->count == 0) return RP_OK;
    if (!starts_with_model(words)) return RP_OK;
    const char *word = words->items[0];
    return rp_fail(
        err, RP_INVALID, "'%.150s' looks like a model; name it with -m %.150s. " AS_PROMPT, word,
        is_short_name(word) && !strchr(word, '/') ? "OWNER/NAME, as on the Hugging Face hub"
                                                  : word);
}

static bool is_listed(const char *word, const rp_texts *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        if (strcmp(word, paths->items[i]) == 0) return true;
    }
    return false;
}

/* The shell makes `-f *.txt` one flag and some bare words, which come before or after the prompt.
 */
rp_status rp_prompt_words_refuse_file(const rp_options *options, rp_error *err) {
    const rp_texts *words = &options->arguments;
    if (options->is_literal || words->count == 0) return RP_OK;
    const char *const ends[] = {words->items[0], words->items[words->count - 1]};
    for (size_t i = 0; i < RP_COUNT(ends); i++) {
        if (!strpbrk(ends[i], "./") || !rp_is_file(ends[i])) continue;
        if (is_listed(ends[i], &options->files) || is_listed(ends[i], &options->media)) continue;
        return rp_fail(err, RP_INVALID,
                       "'%.150s' is a file, of which the model would see only the name; put -f, "
                       "--image or --audio before each file. " AS_PROMPT,
                       ends[i]);
    }
    return RP_OK;
}

rp_status rp_prompt_words_join(const rp_options *options, rp_buffer *out, rp_error *err) {
    for (size_t i = 0; i < options->arguments.count; i++) {
        const char *word = options->arguments.items[i];
        if (i > 0) rp_buffer_byte(out, ' ');
        RP_TRY(rp_input_take_typed(word, strlen(word), "the prompt", out, err));
    }
    return RP_OK;
}
