#include <rccl/rccl.h>

#include <cstdio>

int main() {
    int version = 0;
    if (ncclGetVersion(&version) != ncclSuccess) return 1;
    std::printf("RCCL %d\n", version);
    return version == NCCL_VERSION_CODE ? 0 : 1;
}
