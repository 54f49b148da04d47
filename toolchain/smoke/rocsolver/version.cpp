#include <rocsolver/rocsolver.h>

#include <cstdio>

int main() {
    char version[256];
    int major = -1, minor = -1;
    if (rocsolver_get_version_string(version, sizeof version) != rocblas_status_success) return 1;
    std::printf("rocSOLVER %s\n", version);
    std::sscanf(version, "%d.%d", &major, &minor);
    return major == ROCSOLVER_VERSION_MAJOR && minor == ROCSOLVER_VERSION_MINOR ? 0 : 1;
}
