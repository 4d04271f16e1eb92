/* What a template cannot do, however it is written; and what a large chat still can. */
#include <pthread.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "jinja/jinja.h"
#include "support/check.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
#define LARGE_FRAMES 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define LARGE_FRAMES 1
#endif
#endif

#ifdef LARGE_FRAMES
enum { STACK_SIZE = 4 << 20 };
#else
enum { STACK_SIZE = 256 << 10 };
#endif

typedef struct {
    const char *source;
    rp_status status;
    rp_error error;
    char text[64]; /* the start of the output */
} rendering;

static void *render_here(void *argument) {
    rendering *r = argument;
    rp_jinja *jinja;
    r->status = rp_jinja_compile(r->source, strlen(r->source), &jinja, &r->error);
    if (r->status != RP_OK) return NULL;
    rp_heap heap = {0};
    rp_value text;
    const rp_jinja_limits limits = {.steps = 2000000, .memory = 16 << 20};
    r->status = rp_jinja_render(jinja, &heap, rp_dict_new(&heap), limits, &text, &r->error);
    memcpy(r->text, text.data, text.size < sizeof r->text ? text.size : sizeof r->text - 1);
    rp_heap_free(&heap);
    rp_jinja_free(&jinja);
    return NULL;
}

/* On a small stack, as a connection's thread may have. */
static rendering render(const char *source) {
    rendering r = {.source = source};
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, STACK_SIZE), 0);
    assert_int_equal(pthread_create(&thread, &attributes, render_here, &r), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);
    check_error = r.error;
    return r;
}

static void check_text(const char *source, const char *expected) {
    const rendering r = render(source);
    check_ok(r.status);
    assert_string_equal(r.text, expected);
}

static void check_refused(const char *source, const char *words) {
    check_fails(render(source).status, RP_INVALID, words);
}

static rp_buffer repeated(const char *head, const char *piece, const char *tail) {
    rp_buffer source = {0};
    rp_buffer_text(&source, head);
    for (int i = 0; i < 5000; i++) rp_buffer_text(&source, piece);
    rp_buffer_text(&source, tail);
    return source;
}

TEST(endless_work_is_stopped) {
    check_refused("{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}"
                  "{% endfor %}{% endfor %}{% endfor %}",
                  "too many steps");
    check_refused("{{ '' * 9000000000000 }}", "too many steps");
    check_refused("{% set s = 'ab' * 99999 %}{% for i in range(9999) %}{{ 'c' in s }}{% endfor %}",
                  "too many steps");
    check_refused(
        "{% set n = namespace(a=[], b=[]) %}{% for i in range(60) %}"
        "{% set n.a = [n.a, n.a] %}{% set n.b = [n.b, n.b] %}{% endfor %}{{ n.a == n.b }}",
        "too many steps");
}

TEST(endless_growth_is_stopped) {
    check_refused("{% set n = namespace(s='x') %}{% for i in range(60) %}{% set n.s = n.s + n.s %}"
                  "{% endfor %}",
                  "too much memory");
    check_refused("{% set s = 'x' * 9999 %}{% for i in range(9999) %}{{ s }}{% endfor %}",
                  "too much memory");
    check_refused("{{ range(9000000000000) }}", "too much memory");
    check_refused("{% set a = [1] %}{% for x in a %}{{ a.append(x) or '' }}{% endfor %}", "too m");
    check_refused("{{ 2 ** 63 }}", "64 bits");
    check_refused("{{ 9223372036854775808 }}", "64 bits");
}

TEST(endless_recursion_is_stopped) {
    static const char *const bodies[] = {
        "{{ f() }}",
        "{% for x in [1] if f() %}{% endfor %}",
        "{% for x in [1] %}{% set y %}{{ f() }}{% endset %}{% endfor %}",
        "{{ ''[:f()] }}",
        "{% set a = [] %}{{ a.append(a) }}{{ a }}",
        "{% set a = [] %}{{ a.append(a) }}{{ a|tojson }}",
        "{% set a, b = [], [] %}{{ a.append(b) }}{{ b.append(a) }}{{ a < b }}",
    };
    for (size_t i = 0; i < RP_COUNT(bodies); i++) {
        rp_buffer source = {0};
        rp_buffer_printf(&source, "{%% macro f() %%}%s{%% endmacro %%}{{ f() }}", bodies[i]);
        check_refused(rp_buffer_string(&source), "nested too deeply");
        rp_buffer_free(&source);
    }
    check_refused("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "nested too deeply");
}

TEST(deep_syntax_is_refused) {
    static const char *const shapes[][3] = {
        {"{{ ", "(", " }}"},
        {"{{ ", "[", " }}"},
        {"{{ ", "not ", "1 }}"},
        {"{{ ", "-", "1 }}"},
        {"{{ ", "1 if 0 else ", "1 }}"},
        {"{{ ", "a|d(", " }}"},
        {"{{ ''", "|trim", " }}"},
        {"{{ 'a'", "[:]", " }}"},
        {"{% for ", "(", " %}"},
        {"", "{% if 1 %}", ""},
    };
    for (size_t i = 0; i < RP_COUNT(shapes); i++) {
        rp_buffer source = repeated(shapes[i][0], shapes[i][1], shapes[i][2]);
        check_refused(rp_buffer_string(&source), "nested too deeply");
        rp_buffer_free(&source);
    }
}

TEST(long_chains_are_not_deep) {
    rp_buffer sum = repeated("{{ 0", " + 1", " }}");
    rp_buffer branches = repeated("{% if 0 %}", "{% elif 0 %}", "{% else %}last{% endif %}");
    check_text(rp_buffer_string(&sum), "5000");
    check_text(rp_buffer_string(&branches), "last");
    rp_buffer_free(&sum);
    rp_buffer_free(&branches);
}

TEST(a_deeply_nested_value_is_freed_without_recursion) {
    check_text("{% set n = namespace(a=0) %}{% for i in range(20000) %}{% set n.a = [n.a] %}"
               "{% endfor %}{% set n.a = 1 %}{{ n.a }}",
               "1");
}

/* Copying the whole string each time would move 10 GB. */
TEST(appending_in_a_loop_takes_linear_work) {
    check_text("{% set n = namespace(s='') %}{% set line = 'x' * 199 %}{% for i in range(10000) %}"
               "{% set n.s = n.s + line + '.' %}{% endfor %}{{ n.s|length }}",
               "2000000");
}

TEST(the_garbage_of_a_loop_does_not_count) {
    check_text("{% set n = namespace(s='') %}{% set line = 'x' * 999 %}{% for i in range(500) %}"
               "{% set n.s = line + n.s %}{% endfor %}{{ n.s|length }}",
               "499500");
}

TEST(any_allocation_may_fail) {
    rendering r = {.source =
                       "{% macro m(a, b=[1]) %}{{ a|tojson(indent=1, sort_keys=true)|length }}"
                       "{% endmacro %}{% set n = namespace(s='') %}"
                       "{% for k, v in {'b': 'x y', 'a': 'z'}|dictsort if v %}"
                       "{% set n.s = n.s ~ v.split()|map('upper')|join(k) ~ loop.last %}"
                       "{% endfor %}{% set t %}{{ n.s[::-1].replace('b', '%s') % 1 }}{% endset %}"
                       "{{ t|indent }}{{ m({'k': [1, 2]|select('odd')|list}) }}{{ [t].pop()[0] }}"};
    for (int64_t successes = 0;; successes++) {
        rp_alloc_fail_after(successes);
        render_here(&r);
        rp_alloc_fail_after(-1);
        if (r.status == RP_OK) break;
        assert_int_equal(r.status, RP_NO_MEMORY);
    }
    assert_string_equal(r.text, "eurTY1XeslaFZ18e");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endless_work_is_stopped),
        cmocka_unit_test(endless_growth_is_stopped),
        cmocka_unit_test(endless_recursion_is_stopped),
        cmocka_unit_test(deep_syntax_is_refused),
        cmocka_unit_test(long_chains_are_not_deep),
        cmocka_unit_test(a_deeply_nested_value_is_freed_without_recursion),
        cmocka_unit_test(appending_in_a_loop_takes_linear_work),
        cmocka_unit_test(the_garbage_of_a_loop_does_not_count),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
