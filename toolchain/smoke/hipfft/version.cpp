#include <hipfft/hipfft.h>

#include <cstdio>

int main() {
    int version = 0;
    if (hipfftGetVersion(&version) != HIPFFT_SUCCESS) return 1;
    std::printf("hipFFT %d\n", version);
    return version > 0 ? 0 : 1;
}
