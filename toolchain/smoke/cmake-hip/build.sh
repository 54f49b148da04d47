# A CMake project finds the tree from CMAKE_PREFIX_PATH and its compiler alone.
cmake -G Ninja -S "$SMOKE" -B . "-DCMAKE_PREFIX_PATH=$TREE" "-DCMAKE_HIP_COMPILER=$TREE/bin/amdclang++" \
    "-DCMAKE_HIP_ARCHITECTURES=$(echo $TARGETS | tr ' ' ';')"
ninja -j1
