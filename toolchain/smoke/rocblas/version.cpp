#include <rocblas/rocblas.h>

#include <cstdio>

int main() {
    char version[256];
    int major = -1, minor = -1;
    if (rocblas_get_version_string(version, sizeof version) != rocblas_status_success) return 1;
    std::printf("rocBLAS %s\n", version);
    std::sscanf(version, "%d.%d", &major, &minor);
    return major == ROCBLAS_VERSION_MAJOR && minor == ROCBLAS_VERSION_MINOR ? 0 : 1;
}
