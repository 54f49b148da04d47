# The algorithm gives the right answer on the host.
./reduce
