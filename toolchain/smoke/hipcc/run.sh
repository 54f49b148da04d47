# The program finds the runtime by itself.
./saxpy load
"$TREE/bin/hipconfig" --version
