# The exported CMake targets link with the tree alone. The sandbox has no other library's files.
[ -e packages ] || exit 0
cmake -GNinja -S "$SMOKE" -B. "-DPACKAGES=$(cat packages)" "-DCMAKE_PREFIX_PATH=$TREE" \
    "-DCMAKE_CXX_COMPILER=$TREE/bin/amdclang++"
ninja
