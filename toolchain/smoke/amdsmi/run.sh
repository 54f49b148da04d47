# A program links against the library, loads it and asks for the text of a status. That needs no driver.
g++ "-I$TREE/include" "$SMOKE/status.cpp" -o status \
    "-L$TREE/lib" -lamd_smi -Xlinker -rpath -Xlinker "$TREE/lib"
./status
