# The program starts.
./scan
