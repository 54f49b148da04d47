/* Preloaded into a build's programs, to list the files that they read or run.
 *
 * Appends "READER\0PATH\0" to $ROCKBUILD_READS for each path outside the folders of $ROCKBUILD_READS_SKIP, which are
 * separated by colons. READER is $ROCKBUILD_READER, which the launcher sets to the output of its compile, or ">" for
 * a file that is written. PATH is "/" for a program that will not load this library, and so may read anything.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Copies, since a program may clear its environment before it reads. */
static char *list, *skipped;

static int is_skipped(const char *path) {
    for (const char *folder = skipped; *folder;) {
        size_t length = strcspn(folder, ":");
        if (!strncmp(path, folder, length) && (path[length] == '/' || !path[length])) return 1;
        folder += length + (folder[length] == ':');
    }
    return 0;
}

static void note(const char *path, int written) {
    if (!list || !path || path[0] != '/' || is_skipped(path)) return;
    const char *reader = written ? ">" : getenv("ROCKBUILD_READER") ? getenv("ROCKBUILD_READER") : "";
    struct iovec parts[] = {{(void *)reader, strlen(reader) + 1}, {(void *)path, strlen(path) + 1}};
    long descriptor = syscall(SYS_openat, AT_FDCWD, list, O_WRONLY | O_APPEND | O_CLOEXEC);
    syscall(SYS_writev, descriptor, parts, 2);
    syscall(SYS_close, descriptor);
}

/* Both as it was named, since a link may be moved, and where that led. */
static void note_open(const char *path, int descriptor, int written) {
    if (!list || descriptor < 0) return;
    int error = errno;
    char link[32], real[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, real, sizeof real - 1);
    real[length < 0 ? 0 : length] = 0;
    note(real, written);
    if (path && strcmp(path, real)) note(path, written);
    errno = error;
}

static void note_named(const char *path) {
    int error = errno, descriptor = syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
    note_open(path, descriptor, 0);
    if (descriptor >= 0) syscall(SYS_close, descriptor);
    errno = error;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    if (library->dlpi_name[0] == '/' && strncmp(library->dlpi_name, "/proc/", 6)) note_named(library->dlpi_name);
    return 0;
}

/* Again at the end, for what was loaded since. */
__attribute__((destructor)) static void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

__attribute__((constructor)) static void start(void) {
    if (!getenv("ROCKBUILD_READS") || !getenv("ROCKBUILD_READS_SKIP")) return;
    skipped = strdup(getenv("ROCKBUILD_READS_SKIP"));
    list = strdup(getenv("ROCKBUILD_READS"));
    note_named((const char *)getauxval(AT_EXECFN));
    note_named("/proc/self/exe");
    note_libraries();
}

#define WRITING (O_WRONLY | O_CREAT | O_TRUNC)
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

#define OPEN(name, parameters, ...)                                                               \
    int name parameters {                                                                         \
        va_list rest;                                                                             \
        va_start(rest, flags);                                                                    \
        int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;   \
        va_end(rest);                                                                             \
        int descriptor = NEXT(name)(__VA_ARGS__, flags, mode);                                    \
        if (!(flags & (O_DIRECTORY | O_PATH))) note_open(path, descriptor, flags & WRITING);      \
        return descriptor;                                                                        \
    }
OPEN(open, (const char *path, int flags, ...), path)
OPEN(open64, (const char *path, int flags, ...), path)
OPEN(openat, (int folder, const char *path, int flags, ...), folder, path)
OPEN(openat64, (int folder, const char *path, int flags, ...), folder, path)

/* What fortified programs call. */
int __open_2(const char *path, int flags) { return open(path, flags); }
int __open64_2(const char *path, int flags) { return open64(path, flags); }
int __openat_2(int folder, const char *path, int flags) { return openat(folder, path, flags); }
int __openat64_2(int folder, const char *path, int flags) { return openat64(folder, path, flags); }

#define STREAM(name, parameters, ...)                                   \
    FILE *name parameters {                                             \
        FILE *stream = NEXT(name)(__VA_ARGS__);                         \
        if (stream) note_open(path, fileno(stream), mode[0] != 'r');    \
        return stream;                                                  \
    }
STREAM(fopen, (const char *path, const char *mode), path, mode)
STREAM(fopen64, (const char *path, const char *mode), path, mode)
STREAM(freopen, (const char *path, const char *mode, FILE *old), path, mode, old)
STREAM(freopen64, (const char *path, const char *mode, FILE *old), path, mode, old)

static int is_static(const char *path) {
    int descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) file;
    ElfW(Phdr) segment;
    int is_elf = pread(descriptor, &file, sizeof file, 0) == sizeof file && !memcmp(file.e_ident, ELFMAG, SELFMAG);
    int has_loader = 0;
    for (int index = 0; is_elf && index < file.e_phnum && !has_loader; index++)
        has_loader = pread(descriptor, &segment, sizeof segment, file.e_phoff + index * sizeof segment) > 0 &&
                     segment.p_type == PT_INTERP;
    syscall(SYS_close, descriptor);
    return is_elf && !has_loader;
}

/* The parent names a program, since it may not load this library itself. */
static void note_program(const char *name, char *const environment[]) {
    char found[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder && !strchr(name, '/');) {
        int length = strcspn(folder, ":");
        snprintf(found, sizeof found, "%.*s/%s", length, folder, name);
        if (!access(found, X_OK)) name = found;
        folder += length + (folder[length] == ':');
    }
    note_named(name);
    while (environment && *environment && strncmp(*environment, "ROCKBUILD_READS=", 16)) environment++;
    if (!environment || !*environment || is_static(name)) note("/", 0);
}

#define RUN(name, environment, parameters, ...) \
    int name parameters {                       \
        note_program(path, environment);        \
        return NEXT(name)(__VA_ARGS__);         \
    }
#define SPAWN(name)                                                                          \
    RUN(name, variables,                                                                     \
        (pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,          \
         const posix_spawnattr_t *attributes, char *const words[], char *const variables[]), \
        child, path, actions, attributes, words, variables)
RUN(execv, environ, (const char *path, char *const words[]), path, words)
RUN(execvp, environ, (const char *path, char *const words[]), path, words)
RUN(execve, variables, (const char *path, char *const words[], char *const variables[]), path, words, variables)
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
