#include <half/half.hpp>

int main() {
    using half_float::half;
    // Past 2048, halves are two apart.
    return half(half(1024.0f) + half(1.0f)) == 1025.0f && half(half(2048.0f) + half(0.5f)) == 2048.0f ? 0 : 1;
}
