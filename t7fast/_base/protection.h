/* Keeps a file that is rewritten from changing an array or killing the process. All of the signal code is here.
   Its state is static, so only one module may include it.

   A mapping is *guarded* while only t7fast reads it: a bus error puts zeros under the reader, who raises afterwards.
   It is *lent* once arrays on it have left t7fast. A lease then makes any writer wait in open() while a signal handler
   moves the pages off the file. Pages for which there is no room are fenced, and touching one ends the process. */
#ifndef T7_PROTECTION_H
#define T7_PROTECTION_H

#include "platform.h"

#ifdef _WIN32 /* It lets nobody truncate a mapped file, and refuses writers on behalf of a handle. */

typedef struct { HANDLE held; } T7Mapping;

static T7Mapping *t7_guard(void *start, size_t size) { return (void)start, (void)size, calloc(1, sizeof(T7Mapping)); }
static void t7_begin_read(void) {}
static int t7_was_cut(T7Mapping *mapping) { return (void)mapping, 0; }
static void t7_lend(T7Mapping *mapping, const char *last_words) { (void)mapping, (void)last_words; }

static int t7_lease(T7Mapping *mapping, intptr_t file, const char *last_words, const char *folder, int64_t memory) {
    HANDLE held = ReOpenFile((HANDLE)file, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, 0);
    (void)last_words, (void)folder, (void)memory;
    return held != INVALID_HANDLE_VALUE && (mapping->held = held);
}

static void t7_forget(T7Mapping *mapping) {
    if (mapping->held) CloseHandle(mapping->held);
    free(mapping);
}

#else

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef struct T7Mapping {
    struct T7Mapping *next, *next_unused; /* None is ever freed, so that a fault can search them without the lock. */
    char *_Atomic start;                  /* NULL while it is unused. */
    _Atomic size_t size;
    _Atomic size_t moving;          /* The offset up to which pages are being moved, or have been. */
    const char *_Atomic last_words; /* NULL while it is guarded. */
    atomic_int was_cut;             /* Zeros lie under it, or if it is lent a fence. */
    int lease;
    int64_t changed;    /* The file's change time when it was last seen under the lease. */
    const char *folder; /* For the moved pages. */
    int64_t memory_taken, memory_limit; /* The limit is on what all mappings have taken. */
} T7Mapping;

static T7Mapping *_Atomic t7_mappings, *t7_unused;
static struct sigaction t7_previous[2];
static atomic_flag t7_is_locked = ATOMIC_FLAG_INIT;
static sigset_t t7_lease_signals, t7_mask_outside_lock;

static void t7_pause(void) { nanosleep(&(struct timespec){0, 200000}, NULL); }

/* A handler takes the lock too, so its holder must not be interrupted by one. */
static void t7_lock(void) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, &t7_lease_signals, &mask);
    while (atomic_flag_test_and_set(&t7_is_locked)) t7_pause();
    t7_mask_outside_lock = mask;
}

static void t7_unlock(void) {
    sigset_t mask = t7_mask_outside_lock;
    atomic_flag_clear(&t7_is_locked);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static int t7_replace(char *start, size_t size, int access, int file, size_t offset) {
    int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (file < 0 ? MAP_ANON : 0);
    return mmap(start, size, access, flags, file, (off_t)offset) != MAP_FAILED;
}

static void t7_end(const T7Mapping *mapping) {
    (void)!write(STDERR_FILENO, mapping->last_words, strlen(mapping->last_words));
    _exit(1);
}

/* Whether the instruction that faulted in a mapping may be tried again. */
static int t7_recover(T7Mapping *mapping, int number, size_t offset) {
    if (mapping->last_words == NULL) {
        if (number != SIGBUS) return 0;
        mapping->was_cut = 1;
        return t7_replace(mapping->start, mapping->size, PROT_READ | PROT_WRITE, -1, 0);
    }
    if (number == SIGSEGV && offset < mapping->moving) return t7_pause(), 1;
    if (number == SIGBUS || mapping->was_cut) t7_end(mapping);
    return 0;
}

static void t7_on_fault(int number, siginfo_t *info, void *context) {
    int saved_errno = errno, is_fault = info->si_code > 0 && info->si_code != SI_USER, has_recovered = 0;
    (void)context;
    for (T7Mapping *each = t7_mappings; each && is_fault && !has_recovered; each = each->next) {
        uintptr_t start = (uintptr_t)each->start, offset = (uintptr_t)info->si_addr - start;
        has_recovered = start && offset < each->size && t7_recover(each, number, offset);
    }
    if (!has_recovered) { /* It is the previous handler's. That is forgotten, since it may hand the signal back. */
        sigaction(number, &t7_previous[number == SIGBUS], NULL);
        t7_previous[number == SIGBUS] = (struct sigaction){.sa_handler = SIG_DFL};
        if (!is_fault) raise(number);
    }
    errno = saved_errno;
}

/* Others replace the handler at any time: torch does in each worker. */
static void t7_catch(int number) {
    struct sigaction present;
    sigaction(number, NULL, &present);
    if (present.sa_sigaction == t7_on_fault) return;
    struct sigaction ours = {.sa_sigaction = t7_on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    t7_previous[number == SIGBUS] = present;
    sigaction(number, &ours, NULL);
}

static void t7_begin_read(void) { t7_catch(SIGBUS); }
static int t7_was_cut(T7Mapping *mapping) { return mapping->was_cut; }

/* `last_words` has to last until t7_forget. */
static void t7_lend(T7Mapping *mapping, const char *last_words) { mapping->last_words = last_words; }

#ifdef __linux__

#include <sys/syscall.h>
#include <sys/vfs.h>

enum { T7_PIECE_SIZE = 16 << 20, T7_SPARE_DISK_SPACE = 64 << 20 };

static int64_t t7_memory_taken;

static int t7_nameless_file(const char *folder, size_t size) {
    struct statfs disk;
    if (statfs(folder, &disk) || (uint64_t)disk.f_bavail * disk.f_bsize < size + T7_SPARE_DISK_SPACE) return -1;
    return open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

/* The kernel ends a lease after 45 s, even if this process was stopped for all of them, and clears its owner.
   If the file has been written to since, other threads may have read that already. */
static void t7_require_intact(T7Mapping *mapping) {
    T7Stamp now;
    if (!t7_stamp(mapping->lease, NULL, &now)) t7_end(mapping);
    if (fcntl(mapping->lease, F_GETOWN) != 0) mapping->changed = now.changed;
    else if (!t7_stamp(mapping->lease, NULL, &now) || now.changed != mapping->changed) t7_end(mapping);
}

static int t7_move_to_file(char *piece, size_t size, int file, size_t offset) {
    return file >= 0 && pwrite(file, piece, size, (off_t)offset) == (ssize_t)size &&
           t7_replace(piece, size, PROT_READ | PROT_WRITE, file, offset);
}

static int t7_move_to_memory(T7Mapping *mapping, char *piece, size_t size, size_t left) {
    if (t7_memory_taken + (int64_t)left > mapping->memory_limit) return 0;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (copy == MAP_FAILED) return 0;
    memcpy(copy, piece, size);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, piece) == MAP_FAILED) return munmap(copy, size), 0;
    mapping->memory_taken += size;
    t7_memory_taken += size;
    return 1;
}

/* Each piece is read-only while it moves, so another thread's edit waits in t7_recover and is not lost. */
static void t7_evacuate(T7Mapping *mapping) {
    t7_require_intact(mapping);
    t7_catch(SIGSEGV);
    t7_catch(SIGBUS);
    int file = t7_nameless_file(mapping->folder, mapping->size);
    for (size_t offset = 0; offset < mapping->size && !mapping->was_cut; offset += T7_PIECE_SIZE) {
        char *piece = mapping->start + offset;
        size_t left = mapping->size - offset, size = left < T7_PIECE_SIZE ? left : T7_PIECE_SIZE;
        mapping->moving = offset + size;
        if (mprotect(piece, size, PROT_READ) ||
            !(t7_move_to_file(piece, size, file, offset) || t7_move_to_memory(mapping, piece, size, left))) {
            mapping->was_cut = 1;
            mapping->moving = offset;
            if (!t7_replace(piece, left, PROT_NONE, -1, 0)) t7_end(mapping);
        }
        t7_require_intact(mapping);
    }
    if (file >= 0) close(file);
}

static void t7_on_lease_break(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    (void)number, (void)context;
    t7_lock();
    for (T7Mapping *each = t7_mappings; each; each = each->next) {
        if (each->lease < 0 || each->lease != info->si_fd || fcntl(each->lease, F_GETLEASE) == F_RDLCK) continue;
        t7_evacuate(each);
        close(each->lease); /* Not F_UNLCK: the writer must also wait for a child that has only just been forked. */
        each->lease = -1;
    }
    t7_unlock();
    errno = saved_errno;
}

/* A real-time signal that nobody else uses, or 0. Unlike with SIGIO or SIGURG, no library expects to own it. */
static int t7_lease_signal(void) {
    struct sigaction ours = {.sa_sigaction = t7_on_lease_break, .sa_flags = SA_SIGINFO | SA_RESTART}, present;
    for (int number = SIGRTMAX - 1; number >= SIGRTMIN; number--) {
        if (sigismember(&t7_mask_outside_lock, number) || sigaction(number, NULL, &present)) continue;
        if (present.sa_sigaction == t7_on_lease_break) return number;
        if (present.sa_handler == SIG_DFL && sigaction(number, &ours, NULL) == 0) return number;
    }
    return 0;
}

/* A lease belongs to an open file, which a dup or a fork would share. So this opens it anew. -1 if there is none. */
static int t7_new_lease(int file, int is_needed) {
    char path[32] = "/proc/self/fd/", *digit = path + strlen(path);
    for (int rest = file; rest >= 10; rest /= 10) digit++;
    do *digit-- = (char)('0' + file % 10); while (file /= 10);
    int number = t7_lease_signal(), lease = number ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (lease < 0) return -1;
    int aside = t7_set_aside(lease, 1);
    if (aside < 0 && !is_needed) return close(lease), -1;
    lease = aside < 0 ? lease : aside;
    /* The main thread takes its own signals, so after a stop it cannot run on while another thread has this. */
    struct f_owner_ex owner = {syscall(SYS_gettid) == getpid() ? F_OWNER_TID : F_OWNER_PID, getpid()};
    if (fcntl(lease, F_SETSIG, number) || fcntl(lease, F_SETOWN_EX, &owner) ||
        fcntl(lease, F_SETLEASE, F_RDLCK))
        return close(lease), -1;
    return lease;
}

static void t7_after_fork(void) {
    for (T7Mapping *each = t7_mappings; each; each = each->next) {
        if (each->lease < 0) continue;
        int own = t7_new_lease(each->lease, 1);
        if (own < 0) t7_evacuate(each);
        close(each->lease);
        each->lease = own;
    }
    t7_unlock();
}

/* On a network or FUSE file system a lease may be granted, but it does not hold up other machines. */
static int t7_is_one_of(const uint32_t *kinds, int file) {
    struct statfs disk;
    if (fstatfs(file, &disk)) return 0;
    while (*kinds && *kinds != (uint32_t)disk.f_type) kinds++;
    return *kinds != 0;
}

/* Lend the mapping if the file can be kept from changing under it. Moved pages go to `folder`, or else to at most
   `memory` bytes of RAM in all. Both strings have to last until t7_forget. */
static int t7_lease(T7Mapping *mapping, intptr_t file, const char *last_words, const char *folder, int64_t memory) {
    /* ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, overlayfs, FAT, exFAT, NTFS; then SquashFS, EROFS, ISO 9660. */
    static const uint32_t local[] = {0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E,
                                     0x01021994, 0x794C7630, 0x4D44, 0x2011BAB0, 0x7366746E, 0};
    static const uint32_t immutable[] = {0x73717368, 0xE0F5E1E2, 0x9660, 0};
    if (!t7_is_one_of(local, (int)file)) return t7_is_one_of(immutable, (int)file);
    T7Stamp stamp;
    if (!t7_stamp(file, NULL, &stamp)) return 0;
    t7_lock();
    int is_leased = (mapping->lease = t7_new_lease((int)file, 0)) >= 0;
    mapping->last_words = is_leased ? last_words : NULL;
    mapping->changed = stamp.changed;
    mapping->folder = folder;
    mapping->memory_limit = memory;
    t7_unlock();
    return is_leased;
}

#else

static int64_t t7_memory_taken;

static void t7_after_fork(void) { t7_unlock(); }

static int t7_lease(T7Mapping *mapping, intptr_t file, const char *last_words, const char *folder, int64_t memory) {
    return (void)mapping, (void)file, (void)last_words, (void)folder, (void)memory, 0;
}

#endif

/* Call these two with the GIL. NULL if there is no memory. */
static T7Mapping *t7_guard(void *start, size_t size) {
    static int is_prepared;
    T7Mapping *mapping = t7_unused;
    if (!is_prepared) {
        sigemptyset(&t7_lease_signals);
#ifdef __linux__
        for (int number = SIGRTMIN; number < SIGRTMAX; number++) sigaddset(&t7_lease_signals, number);
#endif
        if (pthread_atfork(t7_lock, t7_unlock, t7_after_fork)) return NULL;
        is_prepared = 1;
    }
    if (mapping) {
        t7_unused = mapping->next_unused;
    } else if ((mapping = calloc(1, sizeof(T7Mapping)))) {
        mapping->lease = -1;
        mapping->next = t7_mappings;
        t7_mappings = mapping;
    } else {
        return NULL;
    }
    mapping->size = size;
    mapping->start = start;
    return mapping;
}

static void t7_forget(T7Mapping *mapping) {
    t7_lock();
    if (mapping->lease >= 0) close(mapping->lease);
    t7_memory_taken -= mapping->memory_taken;
    mapping->start = NULL;
    mapping->last_words = NULL;
    mapping->lease = -1;
    mapping->moving = 0;
    mapping->memory_taken = 0;
    mapping->was_cut = 0;
    mapping->next_unused = t7_unused;
    t7_unused = mapping;
    t7_unlock();
}

#endif
#endif
