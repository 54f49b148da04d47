#include <rocprofiler-sdk/registration.h>

int main() {
    int state = 0;
    return rocprofiler_is_initialized(&state) == ROCPROFILER_STATUS_SUCCESS ? 0 : 1;
}
