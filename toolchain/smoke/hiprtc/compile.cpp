#include <hip/hiprtc.h>

#include <cstdio>
#include <string>

static const char* kSource = R"(
extern "C" __global__ void spread(float* values) {
    values[threadIdx.x] = __shfl(sinf(values[threadIdx.x]), 0) + warpSize;
})";

static bool compiles_for(const std::string& target) {
    hiprtcProgram program;
    if (hiprtcCreateProgram(&program, kSource, "spread.hip", 0, nullptr, nullptr)) return false;
    const std::string option = "--offload-arch=" + target;
    const char* options[] = {option.c_str()};
    size_t size = 0;
    if (const hiprtcResult result = hiprtcCompileProgram(program, 1, options)) {
        hiprtcGetProgramLogSize(program, &size);
        std::string log(size, '\0');
        hiprtcGetProgramLog(program, log.data());
        std::printf("error: %s for %s\n%s\n", hiprtcGetErrorString(result), target.c_str(), log.c_str());
        return false;
    }
    if (hiprtcGetCodeSize(program, &size)) return false;
    std::string code(size, '\0');
    if (hiprtcGetCode(program, code.data())) return false;
    std::printf("%s: a code object of %zu bytes\n", target.c_str(), size);
    const auto holds = [&](const std::string& text) { return code.find(text) != std::string::npos; };
    return code.rfind("\177ELF", 0) == 0 && holds("spread.kd") && holds("amdhsa--" + target);
}

int main(int count, char** targets) {
    for (int index = 1; index < count; ++index) {
        if (!compiles_for(targets[index])) return 1;
    }
    return count > 1 ? 0 : 1;
}
