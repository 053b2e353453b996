#pragma once

/* Writes docs/options.md to standard output. */
void print_option_page(void);
