#include <rocrand/rocrand.h>

#include "check.h"
#include "sequences.h"

constexpr size_t kCount = 4096;
constexpr uint64_t kSeed = 0x0123456789abcdef;

template <class T, class Generate>
std::vector<T> draw(rocrand_rng_type type, size_t count, Generate generate) {
    rocrand_generator generator;
    Device<T> numbers(count);
    OK(rocrand_create_generator(&generator, type));
    OK(type == ROCRAND_RNG_QUASI_SOBOL32 ? rocrand_set_quasi_random_generator_dimensions(generator, 2)
                                         : rocrand_set_seed(generator, kSeed));
    OK(generate(generator, numbers.data, count));
    const auto drawn = numbers.get();
    OK(rocrand_destroy_generator(generator));
    return drawn;
}

STEP(philox) {
    EXPECT(philox(0, 4) == std::vector<uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});  // as published
    EXPECT(draw<uint32_t>(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, kCount + 3, rocrand_generate) == philox(kSeed, kCount + 3));
}

// The host and the kernel each look up the launch shape for this GPU, and they must agree.
STEP(tuned_launch) {
    const auto tuned = [](rocrand_generator generator, uint32_t* numbers, size_t count) {
        OK(rocrand_set_ordering(generator, ROCRAND_ORDERING_PSEUDO_DYNAMIC));
        return rocrand_generate(generator, numbers, count);
    };
    EXPECT(draw<uint32_t>(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, 16 * kCount, tuned) == philox(kSeed, 16 * kCount));
}

// Where the tuned block size is the default one, as Threefry's is on gfx942, both orderings share one kernel.
STEP(shared_kernel) {
    const auto tuned = [](rocrand_generator generator, uint32_t* numbers, size_t count) {
        OK(rocrand_set_ordering(generator, ROCRAND_ORDERING_PSEUDO_DYNAMIC));
        return rocrand_generate(generator, numbers, count);
    };
    const auto want = draw<uint32_t>(ROCRAND_RNG_PSEUDO_THREEFRY2_32_20, kCount, rocrand_generate);
    EXPECT(want.front() != want.back());
    EXPECT(draw<uint32_t>(ROCRAND_RNG_PSEUDO_THREEFRY2_32_20, kCount, tuned) == want);
}

// By Box and Muller's transform of each pair of uniform numbers.
STEP(normal) {
    const auto bits = philox(kSeed, kCount);
    std::vector<double> want;
    for (size_t index = 0; index < kCount; index += 2) {
        const double radius = std::sqrt(-2 * std::log((bits[index] + 1.0) * 0x1p-32));
        const double angle = 2 * M_PI * (bits[index + 1] + 1.0) * 0x1p-32;
        want.insert(want.end(), {radius * std::sin(angle), radius * std::cos(angle)});
    }
    const auto normal = [](auto... arguments) { return rocrand_generate_normal(arguments..., 0, 1); };
    EXPECT(close_to(draw<float>(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, kCount, normal), want, 1e-4));
}

STEP(sobol) { EXPECT(draw<uint32_t>(ROCRAND_RNG_QUASI_SOBOL32, 2 * kCount, rocrand_generate) == sobol(kCount)); }

// The launch shape is looked up for the stream's GPU, and this stream is only a marker.
STEP(legacy_stream) {
    const auto generate = [](rocrand_generator generator, uint32_t* numbers, size_t count) {
        OK(rocrand_set_stream(generator, hipStreamLegacy));
        OK(rocrand_set_ordering(generator, ROCRAND_ORDERING_PSEUDO_DYNAMIC));
        return rocrand_generate(generator, numbers, count);
    };
    EXPECT(draw<uint32_t>(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, kCount, generate) == philox(kSeed, kCount));
}
