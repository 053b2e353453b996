#pragma once

/* Returns once a supervisor is listening, whether this call started it or another did. */
void engine_launch(void);
[[noreturn]] void fail_upgraded(void);
