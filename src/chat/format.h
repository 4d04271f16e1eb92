/* chat/format.h: how a template writes tool calls and reasoning, found by rendering samples. */
#ifndef RP_CHAT_FORMAT_H
#define RP_CHAT_FORMAT_H

#include "chat/config.h"
#include "tokenizer/reply_marks.h"
#include "tokenizer/tokenizer.h"

typedef enum {
    RP_CALLS_TAGGED, /* <tool_call>{"name": "f", "arguments": {}}</tool_call> */
    RP_CALLS_BARE,   /* {"name": "f", "parameters": {}}, one in a message */
    RP_CALLS_ARRAY, /* [TOOL_CALLS][{"name": "f", "arguments": {}}], with ids or a closing marker */
    RP_CALLS_NAMED, /* [TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}, perhaps without the id */
    RP_CALLS_XML,   /* <tool_call><function=f><parameter=k>v</parameter></function></tool_call> */
    RP_CALLS_PYTHON,  /* <|tool_call_start|>[f(k="v")]<|tool_call_end|> */
    RP_CALLS_GEMMA,   /* <|tool_call>call:f{k:<|"|>v<|"|>}<tool_call|> */
    RP_CALLS_HARMONY, /* a message of its own, whose header has to=functions.f; see harmony.h */
} rp_call_syntax;

/* Whether one marker opens all of a message's calls, which stand in square brackets. */
static inline bool rp_calls_are_listed(rp_call_syntax syntax) {
    return syntax == RP_CALLS_ARRAY || syntax == RP_CALLS_PYTHON;
}

static inline bool rp_arguments_are_json(rp_call_syntax syntax) {
    return syntax != RP_CALLS_XML && syntax != RP_CALLS_PYTHON && syntax != RP_CALLS_GEMMA;
}

typedef enum {
    RP_THINK_OPEN,
    RP_THINK_CLOSE,
    RP_CALL_OPEN,
    RP_CALL_CLOSE,
    RP_CALL_ID,
    RP_CALL_ARGUMENTS,
    RP_ANSWER_OPEN, /* Granite puts <response> and </response> around what follows its reasoning */
    RP_ANSWER_CLOSE,
    RP_STRING_QUOTE, /* Gemma 4's */
    RP_HEADER_END,   /* harmony's <|message|>. <|channel|> and <|end|> are the first two kinds */
    RP_MARKER_COUNT,
} rp_marker_kind;

enum { RP_SHORT_ID_SIZE = 9, RP_SPACING_SIZE = 4, RP_MAX_TURN_MARKS = 16 };
enum { RP_INSTRUCTION_SIZE = 1024 };

#define RP_NO_THINK "/no_think"
#define RP_GEMMA_CALL "call:" /* stands between Gemma 4's marker and the function's name */
#define RP_GEMMA_NO_THOUGHT "<|channel>thought\n<channel|>"

/* How much a model that reasons is asked to. */
typedef enum {
    RP_DEGREE_UNSAID,
    RP_DEGREE_MINIMAL,
    RP_DEGREE_LOW,
    RP_DEGREE_MEDIUM,
    RP_DEGREE_HIGH,
    RP_DEGREE_XHIGH,
    RP_DEGREE_MAX,
    RP_DEGREE_COUNT,
} rp_reasoning_degree;

/* As requests and templates spell them. The first is NULL. */
extern const char *const rp_degree_names[RP_DEGREE_COUNT];

typedef struct {
    rp_marker markers[RP_MARKER_COUNT];
    /* Plain text that opens calls as well as the control token RP_CALL_OPEN does; or NULL. */
    const char *call_alias;
    /* The channel's name that follows RP_THINK_OPEN, with a line break after it; or NULL. */
    const char *think_label;
    rp_call_syntax syntax;
    /* White space: between text and a call, between two calls, and inside the markers. */
    char after_text[RP_SPACING_SIZE], between_calls[RP_SPACING_SIZE];
    char after_open[RP_SPACING_SIZE], before_close[RP_SPACING_SIZE];
    char after_thought[RP_SPACING_SIZE]; /* follows the empty block that switches reasoning off */
    char before_calls[RP_SPACING_SIZE];  /* between a prompt that ends so and the first call */

    /* What the template says about calling tools, and about reasoning, only in the system message
     * that it makes up for a conversation without one. Usually these are empty. */
    char tools_instruction[RP_INSTRUCTION_SIZE], thinking_instruction[RP_INSTRUCTION_SIZE];

    /* Tokens such as <｜User｜> that the template puts around turns, but are no control tokens. */
    int32_t turn_marks[RP_MAX_TURN_MARKS];
    uint32_t n_turn_marks;

    bool takes_degree[RP_DEGREE_COUNT]; /* it does not refuse this `reasoning_effort` */

    bool generic;           /* the template's own syntax is none of ours, so we write the calls */
    bool shows_calls;       /* in any syntax */
    bool prefers_alias;     /* the model writes `call_alias` rather than the token, and so do we */
    bool omits_calls;       /* it tells the model a syntax of ours, but ignores `tool_calls` */
    bool omits_reasoning;   /* we write the calls, and must write the reasoning before them too */
    bool copies_reasoning;  /* it writes the reasoning as it is, with no line breaks of its own */
    bool renames_reasoning; /* it reads a message's "thinking", not its "reasoning_content" */
    bool shows_no_thought;  /* a call without reasoning is shown as if reasoning had been off */
    bool python_words;      /* an argument is True, False or None */
    bool single_quotes;     /* around the strings of a Python call */
    bool json_lists;        /* but not around those in a list */
    bool result_is_user;    /* it shows a tool's result exactly as it shows the user's words */
    bool misplaces_text;    /* it shows the text that came before calls after their results */
    bool drops_no_thought;  /* only the prompt has the empty block that switches reasoning off */
    bool embeds_results;    /* it reads results from the calling message's "tool_responses" */
    bool swaps_header;      /* it names a call's recipient before its channel, unlike the model */
    bool needs_parts;       /* it shows a content only if that is a list of parts */
    bool spaces_reply; /* it writes a space before a reply, which the generation prompt lacks */
    bool alternates;   /* it refuses two user messages in a row */
    bool refuses_system;
    bool loses_system;   /* it refuses a system message, or leaves it out in a tool loop */
    bool one_system;     /* it refuses a later one, moves it, or drops either */
    bool switches_think; /* it heeds enable_thinking */
    bool renames_switch; /* it heeds a variable "thinking" instead */
    bool heeds_no_think; /* it has no such variable, but looks for RP_NO_THINK in the messages */
} rp_chat_format;

/* Fails only for lack of memory. A template that is NULL or fails gets the generic format. */
rp_status rp_chat_format_probe(const rp_chat_config *config, const rp_jinja *jinja,
                               const rp_tokenizer *tokenizer, rp_chat_format *out, rp_error *err);

typedef enum {
    RP_THINKING_UNSAID, /* the model decides */
    RP_THINKING_OPEN,   /* the reply starts inside a reasoning block */
    RP_THINKING_CLOSED, /* the prompt has closed one, or begun the answer */
    RP_THINKING_BARRED, /* only the grammar keeps the reply's first message from being reasoning */
} rp_thinking;

static inline bool rp_may_reason(const rp_chat_format *format, rp_thinking thinking) {
    return format->markers[RP_THINK_OPEN].text &&
           (thinking == RP_THINKING_UNSAID || thinking == RP_THINKING_OPEN);
}

/* From the last bytes of a prompt that the template itself wrote. */
rp_thinking rp_chat_format_thinking(const rp_chat_format *format, const char *text, size_t size);

/* For the request of a chat, so that its stop strings pass over the reasoning. */
rp_reasoning_marks rp_chat_format_reasoning(const rp_chat_format *format, rp_thinking thinking);

static inline bool rp_is_alphanumeric(char byte) {
    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/* Writes `count` letters and digits, at most 10, that stand for the number. */
void rp_spell_id(uint64_t number, char *out, size_t count);

#endif
