#include "grammar/formats.h"

#include <string.h>

#include "base/error.h"

#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|(\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" MINUTE ")"
#define DIGITS "\\d{1,6}"
#define CLOCK "T(" DIGITS "H(" DIGITS "M(" DIGITS "S)?)?|" DIGITS "M(" DIGITS "S)?|" DIGITS "S)"
#define CALENDAR "(\\d{1,4}Y(" DIGITS "M(" DIGITS "D)?)?|" DIGITS "M(" DIGITS "D)?|" DIGITS "D)"
#define LABEL "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
#define DOMAIN "(" LABEL "\\.)+[A-Za-z]{2,20}"
#define ATOM "[\\w%'+=-]+"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define URI_PART(extra) "([\\w.~!$&'()*+,;=:@/" extra "-]|%" HEX HEX ")*"
#define URI_END "(\\?" URI_PART("?") ")?(#" URI_PART("?") ")?"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define IPV6 "(" GROUP "(:" GROUP "){7}|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(1) "::" GROUPS(4) ")"
/* Browsers read a host whose last label starts with a digit as an address. */
#define HOST "((\\w(-*\\w)*\\.)*[A-Za-z](-*\\w)*|" IPV4 "|\\[" IPV6 "\\])"
#define PORT "([1-9]\\d{0,3}|[1-5]\\d{4}|6[0-4]\\d{3}|65[0-4]\\d\\d|655[0-2]\\d|6553[0-5])"
#define ORIGIN "[a-z][a-z0-9+.-]{0,15}://([\\w.~:-]+@)?" HOST "(:" PORT ")?"
#define URI "(" ORIGIN "|(" ORIGIN "/|file:///|(data|mailto|tel|urn):[\\w+])" URI_PART("") ")"
#define RELATIVE "((/[\\w.~-]+)*|[\\w.~-]+(/[\\w.~-]+)*)/?"
#define UUID(version, variant)                                                                     \
    "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}$"

static const rp_format formats[] = {
    {"date", "^" DATE "$", 0},
    {"time", "^" TIME "$", 0},
    {"date-time", "^" DATE "T" TIME "$", 0},
    {"duration", "^P(" CALENDAR "(" CLOCK ")?|" CLOCK "|" DIGITS "W)$", 0},
    {"email", "^(?=[^@]{1,64}@)" ATOM "(\\." ATOM ")*@" DOMAIN "$", 254},
    {"hostname", "^" LABEL "(\\." LABEL ")*$", 253},
    {"ipv4", "^" IPV4 "$", 0},
    {"ipv6", "^" IPV6 "$", 0},
    {"uri", "^" URI URI_END "$", 0},
    {"uri-reference", "^(" URI "|" RELATIVE ")" URI_END "$", 0},
    {"uuid", UUID(HEX, HEX), 0},
    {"uuid4", UUID("4", "[89abAB]"), 0},
    {"binary", NULL, 0},
    {"password", NULL, 0},
    {"path", NULL, 0},
};

const rp_format *rp_format_find(const char *name) {
    for (size_t i = 0; i < RP_COUNT(formats); i++) {
        if (strcmp(name, formats[i].name) == 0) return &formats[i];
    }
    return NULL;
}
