# A program links against the library, which reports the version that its header has.
g++ "-I$TREE/include" "$SMOKE/version.cpp" -o version \
    "-L$TREE/lib" -lrocm-core -Xlinker -rpath -Xlinker "$TREE/lib"
./version
