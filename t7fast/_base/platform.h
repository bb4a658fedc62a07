/* Mapping, positioned reads, file times and paging advice, as each operating system spells them.
   A `file` is a descriptor, or on Windows a HANDLE. Functions that can fail return 0 or a system error code. */
#ifndef T7_PLATFORM_H
#define T7_PLATFORM_H

#include <Python.h>
#include <stdint.h>

enum { T7_NORMAL, T7_RANDOM, T7_WILL_NEED, T7_HUGE_PAGES, T7_POPULATE };

typedef struct {
    int64_t size, modified, changed; /* Times are in nanoseconds. */
    uint64_t inode, device, links;
    uint32_t mode, user, group;
} T7Stamp;

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static inline void t7_set_os_error(int code) { PyErr_SetFromWindowsErr(code); }

static inline int t7_map(intptr_t file, int64_t offset, size_t size, void **region) {
    int code = 0;
    HANDLE section = CreateFileMappingW((HANDLE)file, NULL, PAGE_WRITECOPY, 0, 0, NULL);
    if (section == NULL) return (int)GetLastError();
    *region = MapViewOfFile(section, FILE_MAP_COPY, (DWORD)(offset >> 32), (DWORD)offset, size);
    if (*region == NULL) code = (int)GetLastError();
    CloseHandle(section);
    return code;
}

/* The view is copy-on-write from the start, since one made with FILE_MAP_READ cannot become so under Wine. */
static inline int t7_make_writable(const void *start, size_t size) { return (void)start, (void)size, 0; }

static inline void t7_unmap(void *region, size_t size) {
    (void)size;
    UnmapViewOfFile(region);
}

/* The written pages of a view go to the paging file, so they need no other. */
static inline int t7_back_with(intptr_t file, int64_t offset, size_t size, void *start) {
    return (void)file, (void)offset, (void)size, (void)start, 0;
}

static inline int t7_reserve(size_t size, void **region) {
    *region = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return *region == NULL ? (int)GetLastError() : 0;
}

static inline void t7_unreserve(void *region, size_t size) {
    (void)size;
    VirtualFree(region, 0, MEM_RELEASE);
}

/* A read at an offset moves the position of the handle and of its duplicates, but not of one opened anew. */
static inline int t7_reopen(intptr_t file, intptr_t *reopened) {
    HANDLE handle = ReOpenFile((HANDLE)file, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0);
    *reopened = (intptr_t)handle;
    return handle == INVALID_HANDLE_VALUE ? (int)GetLastError() : 0;
}

static inline int t7_read_at(intptr_t file, void *target, size_t size, int64_t offset, int64_t *done) {
    DWORD count = 0;
    OVERLAPPED position = {0};
    position.Offset = (DWORD)offset;
    position.OffsetHigh = (DWORD)(offset >> 32);
    if (!ReadFile((HANDLE)file, target, (DWORD)size, &count, &position) && GetLastError() != ERROR_HANDLE_EOF)
        return (int)GetLastError();
    *done = count;
    return 0;
}

/* There is no quick look at a file here, so the caller asks Python's os.stat each time. */
static inline int t7_stamp(intptr_t file, const char *path, T7Stamp *stamp) {
    return (void)file, (void)path, (void)stamp, 0;
}

/* What Python calls the change time is here the time of creation. */
static inline int64_t t7_change_time(intptr_t file, int64_t from_stat) {
    FILE_BASIC_INFO info;
    if (!GetFileInformationByHandleEx((HANDLE)file, FileBasicInfo, &info, sizeof info)) return from_stat;
    return info.ChangeTime.QuadPart;
}

static inline void t7_wait_for_writes(int file, int64_t size) { (void)file, (void)size; }
static inline int64_t t7_clock_tick(void) { return 16000000; }
static inline int t7_set_aside(int file, int share) { return file < 2048 / share ? file : -1; }

/* Windows gets no advice: its own clustering of page faults applies. */
static inline int t7_advise(const void *start, size_t size, int advice) {
    return (void)start, (void)size, (void)advice, 0;
}
static inline int t7_is_resident(const void *address) { return (void)address, 1; }
static inline int64_t t7_disk_reads(void) { return 0; }

#else

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifndef MAP_NORESERVE
#define MAP_NORESERVE 0
#endif
#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE MADV_NORMAL
#endif
#ifndef MADV_POPULATE_READ
#ifdef __linux__
#define MADV_POPULATE_READ 22 /* Wheels are built with older headers. Kernels before 5.14 refuse it. */
#else
#define MADV_POPULATE_READ MADV_WILLNEED
#endif
#endif

static inline void t7_set_os_error(int code) {
    errno = code;
    PyErr_SetFromErrno(PyExc_OSError);
}

static inline int t7_map(intptr_t file, int64_t offset, size_t size, void **region) {
    /* Without MAP_NORESERVE, Linux refuses to make it writable when it is larger than RAM. */
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, (int)file, (off_t)offset);
    if (start == MAP_FAILED) return errno;
    *region = start;
    return 0;
}

static inline void t7_unmap(void *region, size_t size) { munmap(region, size); }

/* Puts part of a file in the place of part of a mapping, so that what is written there can go to the disk. */
static inline int t7_back_with(intptr_t file, int64_t offset, size_t size, void *start) {
    void *mapped = mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, (int)file, (off_t)offset);
    return mapped == MAP_FAILED ? errno : 0;
}

/* Address space that takes memory only where it is written to. */
static inline int t7_reserve(size_t size, void **region) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    /* `ulimit -d` counts the whole of a private mapping, used or not, and nothing of a shared one. */
    if (start == MAP_FAILED)
        start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return errno;
    *region = start;
    return 0;
}

static inline void t7_unreserve(void *region, size_t size) { munmap(region, size); }

/* pread leaves the position alone. And to close a second descriptor would release the process's locks on the file. */
static inline int t7_reopen(intptr_t file, intptr_t *reopened) { return *reopened = file, 0; }

static inline int t7_read_at(intptr_t file, void *target, size_t size, int64_t offset, int64_t *done) {
    do {
        *done = pread((int)file, target, size, (off_t)offset);
    } while (*done < 0 && errno == EINTR);
    return *done < 0 ? errno : 0;
}

static inline char *t7_page_start(const void *address) {
    return (char *)((uintptr_t)address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1));
}

/* Copy-on-write: edits never reach the file. */
static inline int t7_make_writable(const void *start, size_t size) {
    char *page = t7_page_start(start);
    return mprotect(page, size + (size_t)((const char *)start - page), PROT_READ | PROT_WRITE) ? errno : 0;
}

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static inline int64_t t7_nanoseconds(struct timespec time) { return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec; }

/* Of `path` if there is one. Returns whether that worked. */
static inline int t7_stamp(intptr_t file, const char *path, T7Stamp *stamp) {
    struct stat status;
    if (path ? stat(path, &status) : fstat((int)file, &status)) return 0;
    *stamp = (T7Stamp){status.st_size, t7_nanoseconds(status.st_mtim), t7_nanoseconds(status.st_ctim), status.st_ino,
                       status.st_dev, status.st_nlink, status.st_mode, status.st_uid, status.st_gid};
    return 1;
}

static inline int64_t t7_change_time(intptr_t file, int64_t from_stat) { return (void)file, from_stat; }

/* A write sets the file's times as it begins, so they do not show one that is still going on. On Linux this seek waits
   for it, and then fails without moving, since no data follows the end. */
static inline void t7_wait_for_writes(int file, int64_t size) {
#ifdef __linux__
    lseek(file, (off_t)size, SEEK_DATA);
#else
    (void)file, (void)size;
#endif
}

/* The step of the clock that gives files their times, in nanoseconds. */
static inline int64_t t7_clock_tick(void) {
    struct timespec tick = {0, 0};
#ifdef CLOCK_REALTIME_COARSE
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
#endif
    return tick.tv_nsec;
}

/* The descriptor to hold in place of this one, which is closed if they differ; or -1 if t7fast holds too many. Beyond a
   few, they go to a band of numbers of their own, since a program's `select` takes only those below 1024. That band
   is a quarter of the limit, and `share` is 2 for a descriptor that may take only its first half. */
static inline int t7_set_aside(int file, int share) {
    long limit = sysconf(_SC_OPEN_MAX);
    if (limit < 0 || limit > 65536) limit = 65536;
    if (file < 64 && file < limit / 8) return file;
    long first = limit / 2 < 1024 ? limit / 2 : 1024;
    int moved = fcntl(file, F_DUPFD_CLOEXEC, first);
    if (moved < 0) return -1;
    if (moved >= first + limit / 4 / share) return close(moved), -1;
    return close(file), moved;
}

static inline int t7_advise(const void *start, size_t size, int advice) {
    char *page = t7_page_start(start);
    static const int flags[] = {MADV_NORMAL, MADV_RANDOM, MADV_WILLNEED, MADV_HUGEPAGE, MADV_POPULATE_READ};
    return madvise(page, size + (size_t)((const char *)start - page), flags[advice]) ? errno : 0;
}

static inline int t7_is_resident(const void *address) {
    unsigned char state = 1;
    mincore(t7_page_start(address), 1, (void *)&state); /* Linux and the BSDs disagree on the pointer's type. */
    return state & 1;
}

/* A counter that grows when this thread causes a read from the disk. */
static inline int64_t t7_disk_reads(void) {
    struct rusage usage;
#ifdef RUSAGE_THREAD
    if (getrusage(RUSAGE_THREAD, &usage)) return 0;
#else
    if (getrusage(RUSAGE_SELF, &usage)) return 0;
#endif
    return (int64_t)usage.ru_majflt + usage.ru_inblock;
}

#endif
#endif
