#include <rocrand/rocrand.h>

#include <cstdio>

int main() {
    int version = 0;
    if (rocrand_get_version(&version) != ROCRAND_STATUS_SUCCESS) return 1;
    std::printf("rocRAND %d\n", version);
    return version == ROCRAND_VERSION ? 0 : 1;
}
