# A program links against the library, loads it and nests two ranges.
g++ "-I$TREE/include" "$SMOKE/ranges.cpp" -o ranges \
    "-L$TREE/lib" -lroctracer64 -lroctx64 -Xlinker -rpath -Xlinker "$TREE/lib"
./ranges
