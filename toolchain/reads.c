/* Preloaded into a build's programs, to list the files that they use.
 *
 * Appends "READER\0" and "KIND PATH\0", without the space, to $ROCKBUILD_READS. READER is $ROCKBUILD_READER, which the
 * launcher sets to the output of its compile, or else the program's name. KIND is r (read or run), w (written),
 * ? (looked for), l (listed), or ! for a program that cannot load this library, and so may read anything.
 * $ROCKBUILD_READS_SKIP and $ROCKBUILD_READS_SKIP_LOOKS hold the folders to leave out, separated by colons.
 *
 * For the compiler cache, it appends "KIND PATH\0" to $ROCKBUILD_LOOKUPS, for every path and as it was named. There,
 * - is a path that was not found, and ! one that is relative to another folder than the current.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dirent.h>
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

/* Copies of our variables as NAME=VALUE, since a program may clear its environment. */
enum { LIST, SKIP, SKIP_LOOKS, PRELOAD, VARIABLES };
static const char *const names[] = {"ROCKBUILD_READS", "ROCKBUILD_READS_SKIP", "ROCKBUILD_READS_SKIP_LOOKS", "LD_PRELOAD"};
static char *ours[VARIABLES];
static int lookups; /* a descriptor, far from the program's own, since a compile looks up thousands of paths */
static int is_ready;

static const char *value(int variable) { return strchr(ours[variable], '=') + 1; }

static int is_in(const char *path, const char *folders) {
    for (size_t length; *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (!strncmp(path, folders, length) && (length == 1 || path[length] == '/' || !path[length])) return 1;
    }
    return 0;
}

static void note_lookup(char kind, int folder, const char *path) {
    if (!lookups || !path || !path[0]) return;
    int error = errno;
    if (path[0] != '/' && folder != AT_FDCWD) kind = '!';
    struct iovec parts[] = {{&kind, 1}, {(void *)path, strlen(path) + 1}};
    if (syscall(SYS_writev, lookups, parts, 2) != 1 + (long)parts[1].iov_len) { /* half a list would pass for a whole one */
        perror("ROCKBUILD_LOOKUPS");
        _exit(1);
    }
    errno = error;
}

static void note(char kind, const char *path) {
    if (!is_ready || !path || path[0] != '/' || (is_in(path, "/dev") && !is_in(path, "/dev/shm"))) return;
    if (kind != '!' && (is_in(path, value(SKIP)) || (strchr("?l", kind) && is_in(path, value(SKIP_LOOKS))))) return;
    int error = errno;
    char *reader = getenv("ROCKBUILD_READER") ? getenv("ROCKBUILD_READER") : program_invocation_short_name;
    struct iovec parts[] = {{reader, strlen(reader) + 1}, {&kind, 1}, {(void *)path, strlen(path) + 1}};
    long descriptor = syscall(SYS_openat, AT_FDCWD, value(LIST), O_WRONLY | O_APPEND | O_CLOEXEC);
    syscall(SYS_writev, descriptor, parts, 3);
    syscall(SYS_close, descriptor);
    errno = error;
}

/* Both as it was named, since a link may be moved, and where that led. */
static void note_open(char kind, const char *path, int descriptor) {
    if (!is_ready || descriptor < 0) return note('?', path);
    int error = errno;
    char link[32], real[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, real, sizeof real - 1);
    real[length < 0 ? 0 : length] = 0;
    note(kind, real);
    if (path && strcmp(path, real)) note(kind, path);
    errno = error;
}

static void note_named(char kind, int folder, const char *path) {
    int error = errno, descriptor = syscall(SYS_openat, folder, path, O_PATH | O_CLOEXEC);
    note_open(kind, path, descriptor);
    if (descriptor >= 0) syscall(SYS_close, descriptor);
    errno = error;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    if (library->dlpi_name[0] == '/' && !is_in(library->dlpi_name, "/proc")) note_named('r', AT_FDCWD, library->dlpi_name);
    return 0;
}

/* Again at the end, for what was loaded since. */
__attribute__((destructor)) static void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

__attribute__((constructor)) static void start(void) {
    if (getenv("ROCKBUILD_LOOKUPS")) {
        int descriptor = syscall(SYS_openat, AT_FDCWD, getenv("ROCKBUILD_LOOKUPS"), O_WRONLY | O_APPEND);
        lookups = fcntl(descriptor, F_DUPFD_CLOEXEC, 200);
        if (lookups < 0) lookups = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
        close(descriptor);
    }
    for (int variable = 0; variable < VARIABLES; variable++) {
        const char *text = getenv(names[variable]);
        if (!text || asprintf(&ours[variable], "%s=%s", names[variable], text) < 0) return;
    }
    is_ready = 1;
    note_named('r', AT_FDCWD, (const char *)getauxval(AT_EXECFN));
    note_named('r', AT_FDCWD, "/proc/self/exe");
    note_libraries();
}

/* Opening */

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char kind_of(int flags) {
    return flags & O_PATH ? '?' : flags & (O_WRONLY | O_TRUNC | O_EXCL) ? 'w' : flags & O_DIRECTORY ? 'l' : 'r';
}

#define OPEN(name, parameters, folder, ...)                                                     \
    int name parameters {                                                                       \
        va_list rest;                                                                           \
        va_start(rest, flags);                                                                  \
        int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
        va_end(rest);                                                                           \
        int descriptor = NEXT(name)(__VA_ARGS__, flags, mode);                                  \
        note_open(kind_of(flags), path, descriptor);                                            \
        note_lookup(descriptor < 0 ? '-' : kind_of(flags), folder, path);                       \
        return descriptor;                                                                      \
    }
OPEN(open, (const char *path, int flags, ...), AT_FDCWD, path)
OPEN(open64, (const char *path, int flags, ...), AT_FDCWD, path)
OPEN(openat, (int folder, const char *path, int flags, ...), folder, folder, path)
OPEN(openat64, (int folder, const char *path, int flags, ...), folder, folder, path)

/* What fortified programs call. */
int __open_2(const char *path, int flags) { return open(path, flags); }
int __open64_2(const char *path, int flags) { return open64(path, flags); }
int __openat_2(int folder, const char *path, int flags) { return openat(folder, path, flags); }
int __openat64_2(int folder, const char *path, int flags) { return openat64(folder, path, flags); }

#define STREAM(name, parameters, ...)                                              \
    FILE *name parameters {                                                        \
        FILE *stream = NEXT(name)(__VA_ARGS__);                                    \
        note_open(mode[0] == 'r' ? 'r' : 'w', path, stream ? fileno(stream) : -1); \
        note_lookup(!stream ? '-' : mode[0] == 'r' ? 'r' : 'w', AT_FDCWD, path);   \
        return stream;                                                             \
    }
STREAM(fopen, (const char *path, const char *mode), path, mode)
STREAM(fopen64, (const char *path, const char *mode), path, mode)
STREAM(freopen, (const char *path, const char *mode, FILE *old), path, mode, old)
STREAM(freopen64, (const char *path, const char *mode, FILE *old), path, mode, old)

DIR *opendir(const char *path) {
    DIR *folder = NEXT(opendir)(path);
    note_open('l', path, folder ? dirfd(folder) : -1);
    note_lookup(folder ? 'l' : '-', AT_FDCWD, path);
    return folder;
}

/* GCC opens a system header under the name that this gives. */
char *realpath(const char *path, char *resolved) {
    char *found = ((__typeof__(&realpath))dlvsym(RTLD_NEXT, "realpath", "GLIBC_2.3"))(path, resolved);
    note_lookup(found ? 'r' : '-', AT_FDCWD, path);
    return found;
}
char *__realpath_chk(const char *path, char *resolved, size_t size) { return realpath(path, resolved); }
char *canonicalize_file_name(const char *path) { return realpath(path, NULL); }

/* Looking and renaming. On x86-64 five words pass any of these calls' arguments on, whatever their types. */

#define CALL(name, version, afterwards)                                           \
    int wrapped_##name(long, long, long, long, long) __asm__(#name);              \
    int wrapped_##name(long a, long b, long c, long d, long e) {                  \
        static int (*next)(long, long, long, long, long);                         \
        if (!next) next = dlsym(RTLD_NEXT, #name);                                \
        if (!next) next = dlvsym(RTLD_NEXT, #name, version); /* only kept for old programs */ \
        int result = next(a, b, c, d, e);                                         \
        afterwards;                                                               \
        return result;                                                            \
    }
static void looked(int failed, int folder, long path) {
    note('?', (const char *)path);
    note_lookup(failed ? '-' : '?', folder, (const char *)path);
}
#define LOOK(name, path) CALL(name, "GLIBC_2.2.5", looked(result, AT_FDCWD, path))
#define LOOK_AT(name, folder, path) CALL(name, "GLIBC_2.4", looked(result, folder, path))
LOOK(access, a) LOOK(eaccess, a) LOOK(euidaccess, a) LOOK_AT(faccessat, a, b)
LOOK(stat, a) LOOK(stat64, a) LOOK(lstat, a) LOOK(lstat64, a)
LOOK_AT(fstatat, a, b) LOOK_AT(fstatat64, a, b) LOOK_AT(statx, a, b)
LOOK(__xstat, b) LOOK(__xstat64, b) LOOK(__lxstat, b) LOOK(__lxstat64, b)
LOOK_AT(__fxstatat, b, c) LOOK_AT(__fxstatat64, b, c)

static void renamed(int folder, long path) {
    note_named('w', folder, (const char *)path);
    note_lookup('w', folder, (const char *)path);
}
CALL(rename, "", if (!result) renamed(AT_FDCWD, b))
CALL(renameat, "", if (!result) renamed(c, d))
CALL(renameat2, "", if (!result) renamed(c, d))

/* Running */

static int is_static(const char *path) {
    int descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), has_loader = 0;
    ElfW(Ehdr) file;
    ElfW(Phdr) segment;
    int is_elf = pread(descriptor, &file, sizeof file, 0) == sizeof file && !memcmp(file.e_ident, ELFMAG, SELFMAG);
    for (int index = 0; is_elf && index < file.e_phnum && !has_loader; index++)
        has_loader = pread(descriptor, &segment, sizeof segment, file.e_phoff + index * sizeof segment) > 0 &&
                     segment.p_type == PT_INTERP;
    syscall(SYS_close, descriptor);
    return is_elf && !has_loader;
}

static size_t count(char *const words[]) {
    size_t number = 0;
    while (words && words[number]) number++;
    return number;
}

/* Notes the program, and fills `passed` with its environment and those of our variables that it lacks. */
static char **prepare(const char *name, char *const given[], char *passed[]) {
    char found[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder && !strchr(name, '/');) {
        int length = strcspn(folder, ":");
        int fits = snprintf(found, sizeof found, "%.*s/%s", length, folder, name) < (int)sizeof found;
        if (fits && !access(found, X_OK)) name = found;
        folder += length + (folder[length] == ':');
    }
    size_t number = count(given);
    int is_blind = is_ready && is_static(name);
    for (size_t index = 0; index < number; index++) passed[index] = given[index];
    for (int variable = 0; is_ready && variable < VARIABLES; variable++) {
        size_t index = 0, length = strlen(names[variable]) + 1;
        while (index < number && strncmp(passed[index], ours[variable], length)) index++;
        if (index == number) passed[number++] = ours[variable];
        is_blind |= !strstr(passed[index], value(variable));
    }
    passed[number] = NULL;
    note_named('r', AT_FDCWD, name);
    if (is_blind) note('!', name[0] == '/' ? name : "/");
    return passed;
}

#define RUN(name, parameters, ...)                                        \
    int name parameters {                                                 \
        char *passed[count(variables) + VARIABLES + 1];                   \
        return NEXT(name)(__VA_ARGS__, prepare(path, variables, passed)); \
    }
#define SPAWN(name)                                                                          \
    RUN(name,                                                                                \
        (pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,          \
         const posix_spawnattr_t *attributes, char *const words[], char *const variables[]), \
        child, path, actions, attributes, words)
RUN(execve, (const char *path, char *const words[], char *const variables[]), path, words)
RUN(execvpe, (const char *path, char *const words[], char *const variables[]), path, words)
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
int execv(const char *path, char *const words[]) { return execve(path, words, environ); }
int execvp(const char *path, char *const words[]) { return execvpe(path, words, environ); }
