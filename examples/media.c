/* Asks a model about a picture or a recording. A model that cannot hear needs Whisper beside it.
 *
 *     example_media MODEL_FOLDER FILE [WHISPER_FOLDER] */
#include <reprise.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file is taken for what its bytes are, so this part carries a recording just as well. */
#define MESSAGES                                                                                   \
    "[{\"role\": \"user\", \"content\": ["                                                         \
    "{\"type\": \"image_url\", \"image_url\": {\"url\": \"%s\", \"detail\": \"low\"}},"            \
    "{\"type\": \"text\", \"text\": \"What is this?\"}]}]"

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "error: %s\n", otherwise);
    exit(1);
}

static void check(reprise_status status) {
    require(status == REPRISE_OK, reprise_error_message());
}

static char *make_messages(const char *path) {
    static char bytes[32 << 20];
    FILE *file = fopen(path, "rb");
    const size_t n_bytes = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    require(file && feof(file), "the file cannot be read, or has 32 MiB or more");
    fclose(file);
    char *url;
    check(reprise_data_url(bytes, n_bytes, &url));
    const size_t size = sizeof MESSAGES + strlen(url);
    char *messages = malloc(size);
    require(messages, "out of memory");
    snprintf(messages, size, MESSAGES, url);
    reprise_free(url);
    return messages;
}

static bool show(void *user, const reprise_piece *piece) {
    return fputs(piece->text, user) >= 0;
}

int main(int argc, char **argv) {
    require(argc == 3 || argc == 4, "give MODEL_FOLDER FILE [WHISPER_FOLDER]");
    char *messages = make_messages(argv[2]);
    reprise_model *model;
    check(reprise_model_load(argv[1], NULL, &model));
    reprise_engine_options settings;
    check(reprise_engine_options_defaults(&settings, sizeof settings));
    settings.speech_model = argc == 4 ? argv[3] : NULL;
    reprise_engine *engine;
    check(reprise_engine_create(model, &settings, &engine));

    reprise_prompt *prompt;
    check(reprise_prompt_create(engine, messages, NULL, &prompt));
    free(messages);
    reprise_generate_options options;
    check(reprise_generate_options_defaults(&options, sizeof options));
    options.max_tokens = 32;
    check(reprise_generate_from(engine, prompt, &options, show, stdout, NULL));
    printf("\n[%zu prompt tokens]\n", reprise_prompt_n_tokens(prompt));

    reprise_prompt_free(prompt);
    reprise_engine_free(engine);
    reprise_model_free(model);
    return 0;
}
