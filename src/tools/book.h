/* tools/book.h: data/don-quixote.txt, which cmake/book.cmake puts into the program. */
#ifndef RP_TOOLS_BOOK_H
#define RP_TOOLS_BOOK_H

#include <stddef.h>

extern const unsigned char rp_book[]; /* UTF-8, with no NUL after it */
extern const size_t rp_book_size;

#endif
