#include <rocfft/rocfft-version.h>
#include <rocfft/rocfft.h>

#include <cstdio>
#include <cstdlib>

int main() {
    char version[64] = "";
    if (rocfft_get_version_string(version, sizeof version) != rocfft_status_success) return 1;
    std::printf("rocFFT %s\n", version);
    return std::atoi(version) == rocfft_version_major ? 0 : 1;
}
