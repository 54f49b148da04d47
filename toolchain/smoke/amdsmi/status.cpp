#include <amd_smi/amdsmi.h>

#include <cstdio>

int main() {
    const char* text = nullptr;
    if (amdsmi_status_code_to_string(AMDSMI_STATUS_FAIL_LOAD_MODULE, &text) != AMDSMI_STATUS_SUCCESS) return 1;
    std::puts(text);
}
