# Arithmetic rounds to half precision.
g++ "-I$TREE/include" "$SMOKE/rounding.cpp" -o rounding
./rounding
