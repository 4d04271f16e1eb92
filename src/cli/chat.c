/* cli/chat.c: `reprise chat`. */
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/dialogue.h"
#include "cli/input.h"
#include "cli/line_reader.h"
#include "cli/runtime.h"
#include "media/sound.h"
#include "terminal/interrupt.h"
#include "terminal/terminal.h"

typedef struct {
    rp_dialogue dialogue;
    rp_user_message next; /* its files wait here for its text */
    bool ended;
} chat;

typedef struct {
    const char *name, *argument, *help;
    rp_status (*run)(chat *state, const char *argument, rp_error *err);
} slash_command;

static rp_status check_path(const char *path, rp_error *err) {
    if (strcmp(path, "-") != 0) return RP_OK;
    return rp_fail(err, RP_INVALID, "standard input holds the chat, so it cannot be a file");
}

static rp_status add_file(chat *state, const char *path, rp_error *err) {
    RP_TRY(check_path(path, err));
    rp_documents *documents = &state->next.documents;
    RP_TRY(rp_documents_add(documents, path, state->dialogue.options->encoding, err));
    rp_terminal_note("%s (%s) goes with your next message.", path,
                     rp_format_size(documents->items[documents->count - 1].text.size).text);
    return RP_OK;
}

static rp_status read_media(chat *state, const char *path, rp_error *err) {
    RP_TRY(check_path(path, err));
    return rp_attachments_add(&state->next.media, path, err);
}

/* Those from `first` on are new. They stay only if the model can take them. */
static rp_status accept_media(chat *state, size_t first, rp_error *err) {
    const rp_status status = rp_attachments_check(&state->next.media, state->dialogue.service, err);
    if (status != RP_OK) rp_attachments_truncate(&state->next.media, first);
    for (size_t i = first; i < state->next.media.count; i++) {
        const rp_media_file *file = &state->next.media.files[i];
        if (file->facts.kind == RP_MEDIA_IMAGE) {
            rp_terminal_note("%s (%d x %d) goes with your next message.", file->name,
                             file->facts.width, file->facts.height);
        } else {
            rp_terminal_note("%s (%.1f s) goes with your next message, which may be an empty line.",
                             file->name, (double)file->facts.n_samples / RP_SAMPLE_RATE);
        }
    }
    return status;
}

static rp_status add_media(chat *state, const char *path, rp_error *err) {
    RP_TRY(read_media(state, path, err));
    return accept_media(state, state->next.media.count - 1, err);
}

static bool has_waiting(const chat *state, rp_media_kind kind) {
    for (size_t i = 0; i < state->next.media.count; i++) {
        if (state->next.media.files[i].facts.kind == kind) return true;
    }
    return false;
}

static rp_status clear(chat *state, const char *argument, rp_error *err) {
    (void)argument, (void)err;
    rp_history_free(&state->dialogue.history);
    rp_user_message_free(&state->next);
    rp_terminal_note("This is a new conversation.");
    return RP_OK;
}

static rp_status leave(chat *state, const char *argument, rp_error *err) {
    (void)argument, (void)err;
    state->ended = true;
    return RP_OK;
}

static rp_status show_help(chat *state, const char *argument, rp_error *err);

static const slash_command commands[] = {
    {"/file", "PATH", "Put a text file before your next message", add_file},
    {"/image", "PATH", "Send a picture with your next message", add_media},
    {"/audio", "PATH", "Send a recording with your next message", add_media},
    {"/clear", NULL, "Start a new conversation", clear},
    {"/help", NULL, "Show this", show_help},
    {"/exit", NULL, "End the chat, as Ctrl-D does", leave},
};

static rp_status show_help(chat *state, const char *argument, rp_error *err) {
    (void)state, (void)argument, (void)err;
    for (size_t i = 0; i < RP_COUNT(commands); i++) {
        fprintf(stderr, "  %-6s %-5s %s\n", commands[i].name,
                commands[i].argument ? commands[i].argument : "", commands[i].help);
    }
    fputs("Ctrl-C stops a reply. End a line with \\ to go on in the next.\n"
          "Start with a space to send something that looks like a command.\n",
          stderr);
    return RP_OK;
}

/* A slash and one word of letters. So "/etc/hosts has a typo" is a message. */
static bool is_command(const char *text) {
    if (text[0] != '/') return false;
    const size_t size = strspn(text + 1, "abcdefghijklmnopqrstuvwxyz");
    return size > 0 && (text[1 + size] == '\0' || text[1 + size] == ' ');
}

static rp_status run_command(chat *state, const char *text, rp_error *err) {
    const size_t size = strcspn(text, " ");
    const char *argument = text + size + strspn(text + size, " ");
    for (size_t i = 0; i < RP_COUNT(commands); i++) {
        const slash_command *command = &commands[i];
        if (strlen(command->name) != size || strncmp(text, command->name, size) != 0) continue;
        if (command->argument && !*argument) {
            return rp_fail(err, RP_INVALID, "%s needs a %s", command->name, command->argument);
        }
        if (!command->argument && *argument) {
            return rp_fail(err, RP_INVALID, "%s takes nothing after it", command->name);
        }
        rp_path path;
        RP_TRY(rp_input_unquote(argument, &path, err));
        return command->run(state, path.text, err);
    }
    return rp_fail(err, RP_INVALID, "unknown command %.*s; /help lists them", (int)size, text);
}

static rp_status send_message(chat *state, rp_error *err) {
    rp_turn turn;
    const rp_status status = rp_dialogue_ask(&state->dialogue, &state->next, &turn, err);
    if (turn.interrupted) {
        rp_terminal_note(turn.kept ? "[stopped]" : "[stopped; the message was not added]");
    }
    if (turn.n_pruned) {
        rp_terminal_note("The %d oldest messages were dropped to make room.", turn.n_pruned);
    }
    if (status == RP_TOO_LONG) {
        const bool clear_helps = state->dialogue.history.count && !state->dialogue.options->prune;
        const bool detail_helps = has_waiting(state, RP_MEDIA_IMAGE) &&
                                  state->dialogue.options->image_detail != RP_DETAIL_LOW;
        const rp_error cause = *err;
        rp_error_set(err, "%s The message was not added%s.%s%s", cause.message,
                     state->next.documents.count || state->next.media.count ? ", nor were its files"
                                                                            : "",
                     detail_helps ? " With --image-detail low, pictures take fewer tokens." : "",
                     clear_helps ? " /clear starts a new conversation." : "");
        /* Files that are too long would make every later message fail too. */
        rp_user_message_free(&state->next);
    }
    return status;
}

/* Lines that end in a backslash are joined to the next by a newline. */
static rp_status read_entry(rp_line_reader *reader, rp_buffer *entry, rp_line_result *result,
                            rp_error *err) {
    rp_buffer line = {0};
    rp_status status = RP_OK;
    for (bool goes_on = true; goes_on && status == RP_OK;) {
        status = rp_line_reader_next(reader, entry->size ? ". " : "> ", &line, result, err);
        if (status != RP_OK || *result != RP_LINE_READ) break;
        goes_on = line.size && line.data[line.size - 1] == '\\';
        if (goes_on) line.data[line.size - 1] = '\n';
        rp_buffer_append(entry, line.data, line.size);
        if (entry->failed) status = rp_no_memory(err);
    }
    rp_buffer_free(&line);
    if (*result == RP_LINE_END && entry->size) *result = RP_LINE_READ;
    return status;
}

static rp_status handle_entry(chat *state, const rp_buffer *entry, rp_error *err) {
    rp_buffer text = {0};
    rp_status status =
        rp_input_take_typed(rp_buffer_string(entry), entry->size, "the message", &text, err);
    rp_input_trim(&text);
    if (status == RP_OK && is_command(rp_buffer_string(&text))) {
        status = run_command(state, text.data, err);
    } else if (status == RP_OK && (text.size || has_waiting(state, RP_MEDIA_SOUND))) {
        state->next.text = text;
        status = send_message(state, err);
        rp_buffer_free(&state->next.text);
        return status;
    }
    rp_buffer_free(&text);
    return status;
}

/* A line that fails is reported, and the chat goes on for as long as replies can be written. A
 * script cannot react to that as a person does, so it learns of it from the exit status. */
static rp_exit converse(chat *state, rp_line_reader *reader, rp_error *err) {
    const bool interactive = isatty(STDIN_FILENO);
    if (interactive) rp_terminal_note("Ctrl-C stops a reply, Ctrl-D ends, /help lists commands.");
    rp_exit result = RP_EXIT_OK;
    size_t n_failed = 0;
    while (result == RP_EXIT_OK && !state->ended) {
        rp_buffer entry = {0};
        rp_line_result line;
        if (read_entry(reader, &entry, &line, err) != RP_OK) {
            result = RP_EXIT_FAILURE;
        } else if (line != RP_LINE_READ) {
            if (interactive) fputc('\n', stderr);
            if (!interactive && line == RP_LINE_INTERRUPTED) result = RP_EXIT_INTERRUPTED;
            state->ended = line == RP_LINE_END;
        } else if (handle_entry(state, &entry, err) != RP_OK) {
            if (ferror(stdout)) result = RP_EXIT_FAILURE;
            if (result == RP_EXIT_OK) rp_log(RP_LOG_ERROR, "%s", err->message);
            n_failed++;
        }
        rp_buffer_free(&entry);
    }
    if (result != RP_EXIT_OK || interactive || n_failed == 0) return result;
    rp_error_set(err, "%zu of the chat's messages and commands failed", n_failed);
    return RP_EXIT_FAILURE;
}

rp_exit rp_command_chat(const rp_options *options, rp_error *err) {
    if (rp_dialogue_check_flags(options, err) != RP_OK) return RP_EXIT_USAGE;
    rp_runtime runtime = {0};
    rp_line_reader *reader = NULL;
    chat state = {.dialogue = {.options = options, .service = &runtime.service}};
    rp_status status = RP_OK;
    for (size_t i = 0; status == RP_OK && i < options->files.count; i++) {
        status = add_file(&state, options->files.items[i], err);
    }
    for (size_t i = 0; status == RP_OK && i < options->media.count; i++) {
        status = read_media(&state, options->media.items[i], err);
    }
    if (status == RP_OK) status = rp_runtime_open(options, &runtime, err);
    if (status == RP_OK) status = accept_media(&state, 0, err);
    if (status == RP_OK) rp_runtime_check_context(&runtime);
    if (status == RP_OK) status = rp_interrupt_catch(err);
    if (status == RP_OK) status = rp_line_reader_open(&reader, err);
    const rp_exit result = status == RP_OK ? converse(&state, reader, err) : RP_EXIT_FAILURE;

    rp_line_reader_free(&reader);
    rp_user_message_free(&state.next);
    rp_history_free(&state.dialogue.history);
    rp_runtime_close(&runtime);
    return result;
}
