# The header stands alone, and has the values of the BLAS interface.
g++ "-I$TREE/include" "$SMOKE/values.cpp" -o values
./values
