# A program links against the library, loads it and asks what a result code means.
g++ "-I$TREE/include" "$SMOKE/message.cpp" -o message \
    "-L$TREE/lib" -lrocprofiler-register -Xlinker -rpath -Xlinker "$TREE/lib"
./message
