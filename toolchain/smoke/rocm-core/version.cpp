#include <rocm-core/rocm_version.h>

#include <cstdio>

int main() {
    unsigned major, minor, patch;
    if (getROCmVersion(&major, &minor, &patch) != VerSuccess) return 1;
    std::printf("ROCm %u.%u.%u\n", major, minor, patch);
    return major == ROCM_VERSION_MAJOR && minor == ROCM_VERSION_MINOR ? 0 : 1;
}
