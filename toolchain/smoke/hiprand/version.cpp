#include <hiprand/hiprand.h>

#include <cstdio>

int main() {
    int version = 0;
    if (hiprandGetVersion(&version) != HIPRAND_STATUS_SUCCESS) return 1;
    std::printf("hipRAND %d\n", version);
    return version > 0 ? 0 : 1;
}
