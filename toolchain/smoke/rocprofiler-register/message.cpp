#include <rocprofiler-register/rocprofiler-register.h>

int main() {
    const char* message = rocprofiler_register_error_string(ROCP_REG_NO_TOOLS);
    return message && *message ? 0 : 1;
}
