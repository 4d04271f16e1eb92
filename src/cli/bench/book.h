/* cli/bench/book.h: data/don-quixote.txt, which cmake/book.cmake puts into the program. */
#ifndef RP_CLI_BENCH_BOOK_H
#define RP_CLI_BENCH_BOOK_H

#include <stddef.h>

extern const unsigned char rp_book[]; /* UTF-8, with no NUL after it */
extern const size_t rp_book_size;

#endif
