// Plain C++, built by the host's compiler against hip::host.
#include <hip/hip_runtime_api.h>

const void* fill_kernel();

int main() {
    int version = 0;
    return hipRuntimeGetVersion(&version) == hipSuccess && version == HIP_VERSION && fill_kernel() ? 0 : 1;
}
