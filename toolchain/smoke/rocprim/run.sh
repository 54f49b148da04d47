# The program starts.
./reduce
