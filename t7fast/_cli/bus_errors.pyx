"""Ends the command with a message, and no temporary file, when its mapped input is truncated under it.

Reading beyond the new end raises SIGBUS. A handler in Python would never run, since the read is tried again first.
"""

import os
from contextlib import contextmanager

__all__ = ["discard_on_bus_error", "failing_on_bus_error"]


cdef extern from *:
    """
    static const char *t7_last_words, *t7_unfinished;

    #ifdef _WIN32 /* It does not let a mapped file be truncated. */
    static void t7_catch_bus_errors(void) {}
    static void t7_release_bus_errors(void) {}
    #else
    #include <signal.h>
    #include <string.h>
    #include <unistd.h>

    static struct sigaction t7_previous_action;

    static void t7_on_bus_error(int number) {
        (void)number;
        if (t7_unfinished) unlink(t7_unfinished);
        (void)!write(STDERR_FILENO, t7_last_words, strlen(t7_last_words));
        _exit(1);
    }

    static void t7_catch_bus_errors(void) {
        struct sigaction action = {0};
        action.sa_handler = t7_on_bus_error;
        sigaction(SIGBUS, &action, &t7_previous_action);
    }

    static void t7_release_bus_errors(void) { sigaction(SIGBUS, &t7_previous_action, NULL); }
    #endif
    """
    const char* t7_last_words
    const char* t7_unfinished
    void t7_catch_bus_errors()
    void t7_release_bus_errors()

cdef bytes last_words = None, unfinished = None  # They own the handler's two strings.


@contextmanager
def failing_on_bus_error(str message not None):
    """Within the block, SIGBUS writes `message` to standard error and exits with 1. The outermost block counts."""
    global last_words, t7_last_words, t7_unfinished
    if last_words is not None:
        yield
        return
    last_words = message.encode("utf-8", "backslashreplace")
    t7_last_words, t7_unfinished = last_words, NULL
    t7_catch_bus_errors()
    try:
        yield
    finally:
        t7_release_bus_errors()
        last_words = None


def discard_on_bus_error(str path not None):
    """For the rest of the block of `failing_on_bus_error`."""
    global unfinished, t7_unfinished
    t7_unfinished = NULL
    unfinished = os.fsencode(path)
    t7_unfinished = unfinished
