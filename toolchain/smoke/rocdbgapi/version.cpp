#include <amd-dbgapi/amd-dbgapi.h>

#include <cstdio>

int main() {
    uint32_t major = 0, minor = 0, patch = 0;
    amd_dbgapi_get_version(&major, &minor, &patch);
    std::printf("ROCdbgapi %s\n", amd_dbgapi_get_build_name());
    return major == AMD_DBGAPI_VERSION_MAJOR && minor == AMD_DBGAPI_VERSION_MINOR ? 0 : 1;
}
