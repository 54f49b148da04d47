# A program links against the library, loads it and asks for its version.
g++ "-I$TREE/include" "$SMOKE/version.cpp" -o version \
    "-L$TREE/lib" -lrocm_smi64 -Xlinker -rpath -Xlinker "$TREE/lib"
./version
