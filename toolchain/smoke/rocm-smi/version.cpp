#include <rocm_smi/rocm_smi.h>
#include <rocm_smi/rocm_smi64Config.h>

#include <cstdio>

int main() {
    rsmi_version_t version;
    if (rsmi_version_get(&version) != RSMI_STATUS_SUCCESS) return 1;
    std::printf("ROCm SMI %u.%u\n", version.major, version.minor);
    return version.major == rocm_smi_VERSION_MAJOR ? 0 : 1;
}
