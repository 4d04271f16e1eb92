/* tier/names.h: what a page is stored under. H is SHA-256.
 *
 *     secret   = PBKDF2(the API key's hash)              so each guess at a key is slow
 *     key[-1]  = H(version, fingerprint, secret, salt)
 *     key[i]   = H(key[i - 1], the tokens of page i, and the rest of a piece of media that it cuts)
 *     key[i,j] = H(key[i], j), for part j of the recurrent state after page i; named as below
 *     key[-1]  = H(key[-1], the size of a page), for pages that lack their windowed layers
 *     name[i]  = H(generation, key[i]), with a tag in place of its first 12 bytes
 *     tag      = four fixed bytes, and the first eight of the name of the API key's mark
 *
 * The generation is a random number. Each store keeps one for each API key, as the contents of its
 * mark, whose name is H(version, secret). A flush removes the mark, and the next request draws a
 * new one. So a mark that is lost in any other way hides pages too, and never brings any back.
 *
 * The tag lets a flush find the key's pages, to delete them. Release 0.1.0 stored pages without it.
 * Those are still found, and are renamed when they are used. A generation that may have such pages
 * is told by its lack of the four fixed bytes, with which all newer generations begin.
 *
 * Any thread may call. They fail only for lack of memory. */
#ifndef RP_TIER_NAMES_H
#define RP_TIER_NAMES_H

#include "base/hash.h"

/* Takes tens of milliseconds, unless the key is all zeros, which stands for none. */
rp_status rp_name_secret(const rp_digest *api_key, rp_digest *out);

rp_status rp_name_mark(const rp_digest *secret, rp_digest *out);
rp_status rp_name_root(const rp_digest *fingerprint, const rp_digest *secret, const rp_digest *salt,
                       rp_digest *out);
rp_status rp_name_split_root(const rp_digest *root, uint64_t page_size, rp_digest *out);
rp_status rp_name_link(const rp_digest *previous, const int32_t *tokens, int32_t count,
                       rp_digest *out);
rp_status rp_name_state(const rp_digest *key, int32_t part, rp_digest *out);
rp_digest rp_name_draw_generation(void);

/* With a NULL mark, the name has no tag. */
rp_status rp_name_page(const rp_digest *mark, const rp_digest *generation, const rp_digest *key,
                       rp_digest *out);

/* Of a page's name, or of a generation. */
bool rp_name_is_tagged(const rp_digest *name);
bool rp_name_is_tagged_for(const rp_digest *page, const rp_digest *mark);

#endif
