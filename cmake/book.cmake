# Puts data/don-quixote.txt into the program as a C array, which any compiler and linker takes.
set(book_text ${PROJECT_SOURCE_DIR}/data/don-quixote.txt)
set(book_source ${PROJECT_BINARY_DIR}/generated/book.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${book_text})
if(${book_text} IS_NEWER_THAN ${book_source} OR
   ${CMAKE_CURRENT_LIST_FILE} IS_NEWER_THAN ${book_source})
    file(READ ${book_text} book_bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," book_bytes "${book_bytes}")
    string(REPLACE "0x0a," "0x0a,\n" book_bytes "${book_bytes}")
    file(WRITE ${book_source} "#include \"cli/bench/book.h\"\n"
         "const unsigned char rp_book[] = {\n${book_bytes}};\n"
         "const size_t rp_book_size = sizeof rp_book;\n")
endif()
target_sources(rp_cli PRIVATE ${book_source})
